"""What can be told of another tool's suite before it runs."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import NEEDS_HOST_ACTION, UsageError
from evalgate.config.settings import Settings
from evalgate.harnesses.catalog import TOOLS
from evalgate.harnesses.tool import URL_VARIABLE, find_program
from evalgate.store.folder import ATTEMPTS
from evalgate.suite.types import Eval, Suite

_PYTHON = (".py", ".ini", ".toml", ".cfg")
_SCRIPTS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".sh", ".rb", ".go")
_SOURCES = {
    "pytest": _PYTHON,
    "promptfoo": (*_SCRIPTS, ".py", ".yaml", ".yml", ".json"),
    "junit": (*_SCRIPTS, *_PYTHON, ".json", ".java", ".kt", ".cs", ".rs", ".php", ".properties", "Makefile"),
}


def require_tools(suite: Suite, settings: Settings) -> None:
    for eval_ in suite.harnessed:
        program = eval_.harness and TOOLS[eval_.harness.tool].program
        if program and not find_program(program, suite.path.parent, settings):
            found = f"eval `{eval_.id}` needs `{program}`, which is neither in `node_modules/.bin` nor on PATH"
            advice = NEEDS_HOST_ACTION if settings.in_container else "Install it first, or activate its environment"
            raise UsageError(f"{eval_.where}: {found}. {advice}.")


def wants_a_url(suite: Suite, settings: Settings) -> bool:
    """A config with no target waits for a preview only if its tests read one."""
    if not any(target.stands_in_for for target in suite.targets.values()):
        return True
    return not settings.environ.get(URL_VARIABLE) and any(map(_reads_url, suite.harnessed))


def with_urls_checked(suite: Suite) -> Suite:
    """A suite that ignores the URL is the same on both sides, and so would excuse all its own failures."""
    notes = []
    for eval_ in suite.harnessed:
        compared = suite.baseline_targets.keys() & set(eval_.targets)
        if not (compared or any(suite.targets[name].config.url for name in eval_.targets)) or _reads_url(eval_):
            continue
        found = f"none of its files names `{URL_VARIABLE}`"
        if compared:
            problem = f"a live baseline cannot work for eval `{eval_.id}`: {found}, so both sides would be the same"
            advice = "Read the agent's address from that variable, or use a stored baseline"
            raise UsageError(f"{eval_.where}: {problem}. {advice}.")
        notes.append(f"Eval `{eval_.id}` may not have tested the target's URL, since {found}.")
    return replace(suite, notes=(*suite.notes, *notes))


def _reads_url(eval_: Eval) -> bool:
    assert eval_.harness
    if URL_VARIABLE in " ".join(eval_.harness.arguments):
        return True
    for path in _sources(eval_.file.parent, _SOURCES[eval_.harness.tool]):
        with suppress(OSError):
            if URL_VARIABLE.encode() in path.read_bytes():
                return True
    return False


def _sources(root: Path, endings: tuple[str, ...]) -> Iterator[Path]:
    """The team's own: no packages, and no results of ours."""
    for folder, folders, names in os.walk(root):
        is_foreign = folder != str(root) and not {"pyvenv.cfg", ATTEMPTS}.isdisjoint(names)
        folders[:] = [] if is_foreign else [each for each in folders if each[0] != "." and each != "node_modules"]
        own = (name for name in names if name.endswith(endings) and not name.startswith("evalgate."))
        yield from () if is_foreign else (Path(folder, name) for name in own)
