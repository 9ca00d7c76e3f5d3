"""Finds what a row asks the agent."""

from typing import Any

from evalgate.suite.datasets.rows import Prompt
from evalgate.values import as_text

INPUT_COLUMNS = ("input", "query", "question")


def prompt_of(value: Any) -> Prompt:
    """Raises ValueError for a value that cannot be sent."""
    return Prompt((as_text(value),))
