"""Every tool, by the key that names it."""

from evalgate.harnesses.junit import Junit
from evalgate.harnesses.promptfoo import Promptfoo
from evalgate.harnesses.pytest import Pytest
from evalgate.harnesses.tool import Tool

TOOLS: dict[str, type[Tool]] = {"promptfoo": Promptfoo, "pytest": Pytest, "junit": Junit}
