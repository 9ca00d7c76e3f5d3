"""The files that a config names, directly or through the files that it names.

They are found in the text, so nothing runs and no variable need be set. A word too many only costs a run of the evals.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.config.yaml_source import Document, read_yaml

PYTHON_EVALS = "evals/**/*.eval.py"
FOLDER_CONFIGS = "evals/**/evalgate.yml"
_KEYS_WITHOUT_PATHS = (
    "id",
    "tags",
    "description",
    "send",
    "skip",
    "known_failure",
    "ignore_paths",
    "working_directory",
)
_CONFIGS = (".yml", ".yaml", ".json")
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".toml")
_TABLES = (".csv", ".tsv", ".jsonl", ".txt", ".md")  # promptfoo's may hold `file://`
_MAY_ATTACH = (*_CONFIGS, ".py", ".jsonl", ".ndjson", ".csv", ".tsv")
_LONGEST_PATH = 500
_BETWEEN_WORDS = re.compile(r"""[\s"'=;,|&<>()]+""")
_QUOTED = re.compile(r"""["'`]([^"'`\n]+)(?=["'`])""")
_FILE_URL = re.compile(r"""file://[^"',\t\r\n]+""")
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_ATTACHES = re.compile(rb"""attach["']?\s*[:=]|image_url|file_url""")
_GLOB = re.compile(r"\*.*\.\w|\w/.*\*|\{.*,.*\}")


class NamedFiles:
    def __init__(self, document: Document, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._home = Path(os.path.realpath(document.path.parent))
        self._starts = {self._home, *(self._home / folder for folder in _working_directories(document))}
        self._files: set[str] = set()
        self._folders: set[str] = set()
        self._globs: set[str] = set()
        self._files.add(str(self._home / document.path.name))
        self._files.add(os.path.realpath(document.path))
        for text in (PYTHON_EVALS, FOLDER_CONFIGS, *_texts_in(document.value)):
            self._add_text(text, self._home)

    def __contains__(self, path: Path) -> bool:
        """`path` is absolute, and need not exist any more."""
        if any(name.startswith(f"{path}/") for name in (*self._files, *self._globs)):  # a submodule is one path
            return True
        if str(path) in self._files or any(str(parent) in self._folders for parent in (path, *path.parents)):
            return True
        return any(fnmatchcase(str(path), pattern) for pattern in self._globs)

    @property
    def has_python(self) -> bool:
        return any(name.endswith(".py") and os.path.isfile(name) for name in self._files)

    @property
    def may_attach(self) -> bool:
        """Whether an eval may send files. Their paths can come from rows and from code, and so are not among these."""
        for file in map(Path, self._files):
            if not os.path.isfile(file):
                continue
            if file.suffix.lower() == ".xlsx":  # its cells are compressed
                return True
            if file.suffix.lower() in _MAY_ATTACH:
                with suppress(OSError):
                    if _ATTACHES.search(file.read_bytes().replace(b"\0", b"")):  # in UTF-16 too
                        return True
        return False

    def _add_text(self, text: str, folder: Path) -> None:
        """A text may be a path, or a command with paths among its words."""
        text = _VARIABLE.sub(lambda variable: self._environ.get(variable[1]) or variable[2] or "", text)
        words = _BETWEEN_WORDS.split(text.strip())
        for word in {text, *words}:
            name = word.strip().removeprefix("file://").partition(":")[0]  # without a function's or a test's name
            if not name or len(name) > _LONGEST_PATH or not name.isprintable():
                continue
            may_be_folder = word in (text, words[0]) or "/" in name
            for start in {folder, *self._starts}:
                self._add_path(os.path.normpath(start / name), may_be_folder=may_be_folder)

    def _add_path(self, path: str, *, may_be_folder: bool) -> None:
        if _GLOB.search(os.path.relpath(path, self._home)):
            self._add_glob(path)
            return
        for spelling in {path, os.path.realpath(path)}:
            if may_be_folder and not self._home.is_relative_to(spelling):  # `.` would name every file
                self._folders.add(spelling)
            if spelling not in self._files:
                self._files.add(spelling)
                self._add_contents(Path(spelling))

    def _add_glob(self, pattern: str) -> None:
        pattern = re.sub(r"\{[^{}]*\}", "*", pattern)
        self._globs.add(pattern.replace("**/", "*"))
        if Path(pattern).is_relative_to(self._home):  # any other text might send it through the whole disk
            for path in glob(pattern, recursive=True):
                if not _GLOB.search(path):
                    self._add_path(path, may_be_folder=False)

    def _add_contents(self, file: Path) -> None:
        if file.suffix in (*_CONFIGS, *_CODE, *_TABLES) and os.path.isfile(file):
            for text in _texts_in_file(file):
                self._add_text(text, file.parent)


def _working_directories(document: Document) -> Iterator[str]:
    """An external suite's paths start there."""
    evals = document.value.get("evals")
    for eval_ in evals if isinstance(evals, list) else ():
        if isinstance(eval_, dict) and isinstance(eval_.get("working_directory"), str):
            yield eval_["working_directory"]


def _texts_in_file(file: Path) -> list[str]:
    if file.suffix in _CONFIGS:
        with suppress(UsageError):
            return list(_texts_in(read_yaml(file).value))
    try:
        content = file.read_text("utf-8", errors="replace")
    except OSError:
        return []
    texts = _FILE_URL.findall(content)
    if file.suffix in _CODE:
        texts += [quoted for quoted in _QUOTED.findall(content) if " " not in quoted or "/" in quoted]
    return texts


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in _KEYS_WITHOUT_PATHS or "file://" in str(item):
                yield from _texts_in(item)
