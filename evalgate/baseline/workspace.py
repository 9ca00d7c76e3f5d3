"""How the workspace differs from another commit's tree in what is not that commit's code: packages and ignored files.

It reads the folders, since the image has no git program.
"""

import filecmp
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pathspec import PathSpec

from evalgate.base.tree import Tree
from evalgate.config.path_patterns import path_spec
from evalgate.store.folder import ATTEMPTS

Language = Literal["python", "node", "other"]
_DEPENDENCY_FILES: dict[Language, str] = {
    "python": "*requirements*.txt *requirements*.in constraints*.txt requirements/* pyproject.toml setup.py setup.cfg "
    "uv.lock poetry.lock pdm.lock pylock*.toml Pipfile Pipfile.lock environment.y*ml .python-version *.whl",
    "node": "package.json package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock* .nvmrc *.tgz",
    "other": "go.mod go.sum Cargo.toml Cargo.lock Gemfile Gemfile.lock pom.xml build.gradle* composer.lock *.csproj",
}
_OF_NO_CONSEQUENCE = (
    "__pycache__", "*.pyc", ".*cache", "*.egg-info", ".hypothesis", ".tox", ".nox", ".coverage", "htmlcov", "*.log",
    ".promptfoo", ".deepeval", ".turbo", "junit*.xml", ".DS_Store", ".idea", ".vscode", "evalgate-results",
)  # fmt: skip
_ENV_FILE = re.compile(r"\.env(\..+)?")
_INCLUDED = re.compile(r"^\s*(?:-r|-c|--requirement|--constraint)[\s=]*(\S+)", re.MULTILINE)
_LFS_POINTER = b"version https://git-lfs"


@dataclass
class Differences:
    """Paths are from the root, and those of `Path` are in the workspace."""

    dependency_files: dict[Language, list[str]] = field(default_factory=dict)  # that differ
    ignored: list[str] = field(default_factory=list)  # the tree lacks these and the next
    packages: dict[Path, Language] = field(default_factory=dict)  # environments and `node_modules`
    env_files: list[Path] = field(default_factory=list)
    workflows: list[str] = field(default_factory=list)  # that run evalgate, and differ


class _Entry(NamedTuple):
    path: Path
    name: str  # from the root
    kind: Literal["file", "ignored", "packages"]


def differences(tree: Tree) -> Differences:
    found = Differences(workflows=list(_changed_workflows(tree)))
    entries = list(_walk(tree))
    for path, name, kind in entries:
        if kind == "packages":
            found.packages[path] = "node" if path.name == "node_modules" else "python"
        elif _ENV_FILE.fullmatch(path.name) and path.is_file() and not os.path.lexists(tree.twin(path)):
            found.env_files.append(path)
        elif kind == "ignored":
            found.ignored.append(name)
    for name, language in _dependency_files(tree, entries):
        if not is_same_file(tree.workspace / name, tree.folder / name):
            found.dependency_files.setdefault(language, []).append(name)
    return found


def is_same_file(one: Path, other: Path) -> bool:
    try:
        return filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False


def _dependency_files(tree: Tree, entries: Iterable[_Entry]) -> list[tuple[str, Language]]:
    """Of either side."""
    names = {entry.name for entry in entries if entry.kind == "file"}
    for folder, _, files in os.walk(tree.folder):
        names.update(os.path.relpath(Path(folder, file), tree.folder) for file in files)
    found = []
    for language, patterns in _DEPENDENCY_FILES.items():
        spec = path_spec(f"**/{pattern}" for pattern in patterns.split())
        found += [(str(name), language) for name in spec.match_files(sorted(names))]
    for name, language in found:  # the list grows, so that what an included file includes is found too
        if language == "python" and name.endswith((".txt", ".in")):
            for included in _INCLUDED.findall(_text_of(tree.folder / name)):
                path = os.path.normpath(Path(name).parent / included)
                if path in names and (path, language) not in found:
                    found.append((path, language))
    return found


def _changed_workflows(tree: Tree) -> Iterator[str]:
    for theirs in sorted(tree.folder.glob(".github/workflows/*.y*ml")):
        name = theirs.relative_to(tree.folder).as_posix()
        if re.search("evalgate|baseline-ref", _text_of(theirs)) and not is_same_file(theirs, tree.workspace / name):
            yield name


def submodule_paths(workspace: Path) -> list[str]:
    """Of those that are checked out."""
    paths = re.findall(r"^\s*path\s*=\s*(.+?)\s*$", _text_of(workspace / ".gitmodules"), re.MULTILINE)
    inside = [path for path in paths if (workspace / path).resolve().is_relative_to(workspace)]
    return [path for path in inside if (workspace / path).is_dir() and any((workspace / path).iterdir())]


def left_out_of_archive(tree: Tree) -> Iterator[str]:
    """The workspace's `export-ignore` files that the tree lacks, and those of which it has only Git LFS's pointer."""
    rules = _Rules()
    for path, name, kind in _walk(tree):
        if kind != "file":
            continue
        for folder in reversed(Path(name).parents):
            if folder not in rules:
                attributes = _text_of(tree.workspace / folder / ".gitattributes")
                rules.add(folder, re.findall(r"^\s*(\S+).*\sexport-ignore\b", attributes, re.MULTILINE))
        twin = tree.twin(path)
        if not os.path.lexists(twin):
            if rules.match(Path(name)):
                yield name
        elif _is_lfs_pointer(twin) and not _is_lfs_pointer(path):
            yield name


def _is_lfs_pointer(path: Path) -> bool:
    with suppress(OSError):
        return path.stat().st_size < 1024 and path.read_bytes().startswith(_LFS_POINTER)
    return False


def _text_of(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError:
        return ""


class _Rules:
    """Patterns as `.gitignore` has them, each set for the folder that holds it."""

    def __init__(self) -> None:
        self._specs: dict[Path, PathSpec[Any]] = {}

    def __contains__(self, folder: Path) -> bool:
        return folder in self._specs

    def add(self, folder: Path, lines: Iterable[str]) -> None:
        readable = []
        for line in lines:
            with suppress(ValueError):
                path_spec([line])
                readable.append(line)
        self._specs[folder] = path_spec(readable)

    def match(self, path: Path, *, is_folder: bool = False) -> bool:
        for folder in path.parents:
            name = path.relative_to(folder).as_posix() + ("/" if is_folder else "")
            verdict = self._specs[folder].check_file(name).include
            if verdict is not None:
                return verdict
        return False


def _walk(tree: Tree) -> Iterator[_Entry]:
    """The workspace's files. What the tree has counts as tracked. An ignored folder is one entry, as are packages."""
    rules = _Rules()
    for parent, subfolders, files in os.walk(tree.workspace):
        folder = Path(parent).relative_to(tree.workspace)
        lines = _text_of(Path(parent, ".gitignore")).splitlines()
        if folder == Path():
            lines = _text_of(Path(parent, ".git/info/exclude")).splitlines() + lines
        rules.add(folder, lines)

        walked = []
        for name in sorted([*subfolders, *files]):
            path, from_root = Path(parent, name), (folder / name).as_posix()
            is_folder = path.is_dir() and not path.is_symlink()
            is_tracked = os.path.lexists(tree.twin(path))
            if name == ".git" or (not is_tracked and _is_of_no_consequence(path)):
                continue
            if not is_tracked and _holds_packages(path):
                yield _Entry(path, from_root, "packages")
            elif not is_tracked and rules.match(folder / name, is_folder=is_folder):
                if not is_folder or _holds_anything(path):
                    yield _Entry(path, from_root, "ignored")
            elif is_folder:
                walked.append(name)
            else:
                yield _Entry(path, from_root, "file")
        subfolders[:] = walked


def _holds_packages(path: Path) -> bool:
    return path.name == "node_modules" or os.path.exists(path / "pyvenv.cfg")


def _is_of_no_consequence(path: Path) -> bool:
    """A cache, or an output of ours."""
    return any(fnmatchcase(path.name, pattern) for pattern in _OF_NO_CONSEQUENCE) or os.path.exists(path / ATTEMPTS)


def _holds_anything(folder: Path) -> bool:
    with suppress(OSError):
        for path in folder.iterdir():
            if _is_of_no_consequence(path) or _holds_packages(path):
                continue
            if path.is_symlink() or not path.is_dir() or _holds_anything(path):
                return True
    return False
