"""The code that no commit names, so that a resumed run keeps no answer of other code."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evalgate.base.git import GitFailed, files_changed_since, git_folder, head_commit
from evalgate.base.json_values import digest_of
from evalgate.base.manifest import Execution
from evalgate.base.text import counted
from evalgate.config.path_patterns import path_spec
from evalgate.net.urls import is_loopback
from evalgate.store.folder import ATTEMPTS
from evalgate.suite.types import Suite

_CODE = (
    ".py", ".ipynb", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".sh", ".go", ".rs", ".rb", ".php",
    ".java", ".kt", ".scala", ".cs", ".swift", ".ex", ".c", ".cpp", ".h", ".sql",
)  # fmt: skip
_PROMPTS_AND_SETTINGS = (
    ".md", ".mdx", ".txt", ".jinja", ".jinja2", ".j2", ".tmpl", ".tpl", ".hbs", ".mustache", ".prompt", ".prompty",
    ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".csv",
)  # fmt: skip
_WRITTEN_BY_RUNS = (".log", ".pyc", ".db", ".sqlite", ".sqlite3")
_UNTRACKED = "untracked:"  # before a digest
_MOST_NAMED = 500
_MOST_WALKED = 2000  # folders, where git cannot list the files


def uncommitted_files(suite: Suite) -> dict[str, str] | None:
    """A digest of each file that differs from the commit, by its path. None if no answer can depend on them."""
    if not _runs_local_code(suite):
        return None
    config = suite.path.resolve()  # what counts of it is in the suite's and the targets' digests
    root, tracked, untracked = _changed_files(config.parent)
    digests = {}
    for name in tracked:
        if not name.endswith(_WRITTEN_BY_RUNS) and root / name != config:
            digests[name] = _digest(root / name)
    for name in untracked:
        if name.endswith(_CODE + _PROMPTS_AND_SETTINGS) and root / name != config and _is_the_teams(name, root):
            digests[name] = _UNTRACKED + _digest(root / name)
    if len(digests) <= _MOST_NAMED:
        return digests
    return {"the work tree": digest_of(digests)[:16]}


def why_other_code(earlier: Execution, execution: Execution, suite: Suite) -> str | None:
    """Which files are not as they were when the earlier run started."""
    then, now = earlier.uncommitted_files, execution.uncommitted_files
    if then is None or now is None:
        return None
    ignored = path_spec(suite.config.ignore_paths)
    changed = []
    for name in sorted(then.keys() | now.keys()):
        is_new_data = name not in then and now[name].startswith(_UNTRACKED) and not name.endswith(_CODE)
        if then.get(name) != now.get(name) and not (is_new_data or ignored.match_file(name)):
            changed.append(name)
    if not changed:
        return None
    what = f"`{changed[0]}`"
    if len(changed) > 1:
        what += f" and {counted(len(changed) - 1, 'other file')}"
    return f"other code ({what} changed, outside `ignore_paths`)"


def _runs_local_code(suite: Suite) -> bool:
    if not suite.file.calls_agent:
        return False
    if suite.config.server or suite.external_suites:
        return True
    targets = suite.targets.values()
    return any(target.protocol.runs_from_workspace or is_loopback(target.config.url) for target in targets)


def _changed_files(folder: Path) -> tuple[Path, list[str], list[str]]:
    """The root, and from there the tracked and the untracked ones. Without git, all under `folder` are untracked."""
    if git := git_folder(folder):
        with suppress(GitFailed):
            return git.parent, *files_changed_since("HEAD", git.parent)
    return folder, [], list(_files_under(folder))


def _files_under(root: Path) -> Iterator[str]:
    for parent, subfolders, files in islice(os.walk(root), _MOST_WALKED):
        subfolders[:] = sorted(name for name in subfolders if is_the_teams_folder(Path(parent, name)))
        for name in files:
            yield Path(parent, name).relative_to(root).as_posix()


def _is_the_teams(name: str, root: Path) -> bool:
    return all(is_the_teams_folder(root / folder) for folder in reversed(Path(name).parents[:-1]))


def is_the_teams_folder(folder: Path) -> bool:
    """And not one of packages, of a tool's own, or of our outputs."""
    if folder.name.startswith(".") or folder.name in ("node_modules", "__pycache__"):
        return False
    return not any(os.path.exists(folder / marker) for marker in ("pyvenv.cfg", ATTEMPTS))


def _digest(path: Path) -> str:
    """A submodule's is that of its commit and its changes."""
    with suppress(OSError, GitFailed):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        if (path / ".git").exists():
            tracked, untracked = files_changed_since("HEAD", path)
            return digest_of([head_commit(path), {name: _digest(path / name) for name in tracked + untracked}])[:16]
    return "absent"
