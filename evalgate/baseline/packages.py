"""Tells when the side of `baseline-ref` would run on this commit's packages, though its own are other ones."""

import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from evalgate.base.manifest import Flaw
from evalgate.base.text import listed
from evalgate.base.tree import Tree
from evalgate.baseline.workspace import Differences, Language
from evalgate.suite.types import ExternalSuite
from evalgate.targets.config import ServerConfig
from evalgate.targets.target import Target

_PYTHON_TOOLS = "pytest|deepeval|uvicorn|gunicorn|hypercorn|flask|fastapi|langgraph|adk"
_PYTHON_TOOL = re.compile(rf"(?<![\w/.-])(?<!-m )({_PYTHON_TOOLS})\b")  # as found on PATH
_RUNS: dict[Language, re.Pattern[str]] = {
    "python": re.compile(rf"\bpython|\.py\b|{_PYTHON_TOOL.pattern}"),
    "node": re.compile(r"\b(node|npm|npx|pnpm|yarn|bun|tsx|vitest|jest|promptfoo)\b"),
}
_PACKAGE_MARKERS: dict[Language, tuple[str, ...]] = {"python": ("pyvenv.cfg", "*.dist-info"), "node": ("node_modules",)}
_ABSOLUTE_PYTHON = re.compile(r"(?<![\w.])/[^\s'\"]*/python[\d.]*\b")
_MOST_NAMED = 3


def programs_of(targets: Iterable[Target], suites: Iterable[ExternalSuite], server: ServerConfig | None) -> list[str]:
    """The commands that start what runs in the tree."""
    programs = [server.command] if server else []
    for target in targets:
        if target.protocol.runs_from_workspace:
            programs.append(target.config.command or target.config.interpreter or "python3")
    for suite in suites:
        programs.append(suite.arguments[0] if suite.tool == "junit" else suite.tool)
    return programs


def why_shared_without_install(found: Differences) -> Flaw | None:
    names = [name for files in found.dependency_files.values() for name in files]
    if not names:
        return None
    return Flaw(
        cause=f"it would run on this commit's packages, though {some_of(names)} changed",
        advice="Set `install` in the config to the command that installs them, such as `uv sync` or `npm ci`",
    )


def why_shared(programs: Sequence[str], install: str, tree: Tree, folder: Path, found: Differences) -> Flaw | None:
    """Once `install` has run."""
    for language, files in found.dependency_files.items():
        if not any(_may_use(program, language) for program in programs):
            continue
        if not (has_own_packages(tree, language) or _mentions(install, files, folder)):
            cause = f"`install` gave it no packages of its own, though {some_of(files)} changed"
            return Flaw(cause=cause, advice="Have `install` install them too")
    environments = tree.environments(folder)
    if environments and "python" in found.dependency_files:
        return _why_passed_over(environments[0], programs, tree)
    return None


def _may_use(program: str, language: Language) -> bool:
    """A command that shows no language may use any."""
    shown = [name for name, pattern in _RUNS.items() if pattern.search(program)]
    return language in _RUNS and (language in shown or not shown)


def has_own_packages(tree: Tree, language: Language) -> bool:
    return any(any(tree.folder.rglob(marker)) for marker in _PACKAGE_MARKERS[language])


def _mentions(install: str, files: Sequence[str], folder: Path) -> bool:
    """Whether the command, or a script that it runs, names one of these files. It may install in a way of its own."""
    texts = [install]
    with suppress(ValueError):
        for word in shlex.split(install):
            with suppress(OSError):
                texts.append((folder / word).read_text("utf-8", errors="replace"))
    return any(Path(file).name in text for file in files for text in texts)


def _why_passed_over(environment: Path, programs: Sequence[str], tree: Tree) -> Flaw | None:
    for program in map(tree.rebased, programs):
        for python in _ABSOLUTE_PYTHON.findall(program):
            if not Path(python).is_relative_to(tree.folder):
                return Flaw(cause=f"it would run on `{python}`, as this commit does", advice="Write it as `python3`")
        for tool in _PYTHON_TOOL.findall(program):
            if not (environment / "bin" / tool).exists():
                cause = f"its environment has no {tool}, so this commit's would run"
                return Flaw(cause=cause, advice="Have `install` add it")
    return None


def some_of(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{listed(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED:,} more"
    return listed(names)
