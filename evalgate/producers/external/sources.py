"""The team's own source files, which tell what a JUnit report does not: where a test failed, and why it is gone."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from evalgate.base.git import git_folder
from evalgate.base.text import shared_start
from evalgate.config.runtime import Runtime

_CODE = r"\.(?:py|[cm]?[jt]sx?|java|kt|scala|groovy|go|rs|rb|php|cs|swift|exs?|cpp|cc)"
_FRAME = re.compile(rf"(?<![\w./@+-])([\w./@+-]+{_CODE})(?::|:line |\", line )([1-9]\d{{0,6}})")
_TEST_FILE = re.compile(rf"(?i:test|spec).*{_CODE}$")
_OWN_TEST_FILE = re.compile(r"^test_|(?:[._](?:test|spec)|Tests?)\.\w+$")  # and no framework's
_NOT_THE_TEAMS = ("node_modules", "site-packages", "dist-packages", "vendor", "target", "__pycache__")
_QUOTED = re.compile(r"""(["'`])((?:(?!\1).)+)\1""")
_MAY_SKIP = re.compile(
    r"skip|todo|fixme|pending|abled|ignore|assum|runIf|\bonly\b|\b[xf](it|test|describe)\b|pytest\.xfail\(", re.I
)
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_COMMENT = re.compile(r"(?<!\S)(?://[^\n]*|/\*.*?\*/)", re.S)
_TEST_CALL = re.compile(r"""(?<![\w.])(?:test|it)\(\s*(["'`])((?:(?!\1).)+)\1\s*,""")  # in JavaScript
_LONGEST_STATEMENT = 12  # lines


class Sources:
    def __init__(self, runtime: Runtime) -> None:
        self._folder = self._root = runtime.folder.resolve()
        if runtime.tree:
            self._root = runtime.tree.folder.resolve()
        elif git := git_folder(self._folder):
            self._root = git.parent
        self._lines: dict[Path, list[str]] = {}

    def statements_in(self, trace: str) -> list[str]:
        """The team's code that a stack trace points at."""
        statements = []
        for name, number in _FRAME.findall(trace):
            if any(part in _NOT_THE_TEAMS for part in name.split("/")):
                continue
            paths, start = self._find(name), int(number) - 1
            for path in paths:
                if path not in self._lines:
                    self._lines[path] = _read(path).split("\n")
                statements.append(_statement(self._lines[path][start : start + _LONGEST_STATEMENT]))
            if not paths and _OWN_TEST_FILE.search(os.path.basename(name)):  # no pull request here moves its lines
                statements.append(f"{os.path.basename(name)}:{number}")
        return [statement for statement in dict.fromkeys(statements) if statement]

    def has_test(self, name: str) -> bool:
        """Whether a file of tests spells out this test's title, or the name of its function."""
        titles, words, _ = self._vocabulary
        function = re.split(r"[\[(/]", name.rpartition("::")[2])[0]
        return function in words or any(title in titles for title in possible_titles(name))

    def has_title_once(self, name: str) -> bool:
        """If several tests have such a name, one statement made them all."""
        titles = self._vocabulary[0]
        return sum(titles[title] for title in possible_titles(name)) == 1

    def unreported_titles(self, reported: Collection[str]) -> set[str]:
        """Those that a file of JavaScript declares, which is seen to have run.

        node:test reports the file itself as a test that passed, if its process exits before any of its own reported.
        """
        if not self._declared:
            return set()
        seen = {title for name in reported for title in possible_titles(name)}
        unreported: set[str] = set()
        files = {(self._folder / name.rpartition("::")[2]).resolve() for name in reported if _SCRIPT.search(name)}
        for path, titles in self._declared.items():
            if path in files or not titles.isdisjoint(seen):
                unreported |= titles - seen
        return unreported

    @cached_property
    def _declared(self) -> dict[Path, set[str]]:
        """The plain titles in each file of JavaScript that declares tests."""
        declared = {}
        for path in self._test_files():
            if _SCRIPT.search(path.name):
                calls = _TEST_CALL.findall(_COMMENT.sub("", _read(path)))
                declared[path] = {title for _, title in calls if not re.search(r"\$\{|\\", title)}
        return declared

    def _test_files(self) -> Iterator[Path]:
        for paths in self._files.values():
            yield from (path for path in paths if _TEST_FILE.search(path.relative_to(self._root).as_posix()))

    def lines_that_may_skip(self) -> list[str]:
        """Of all the files of tests, without white space."""
        _, _, lines = self._vocabulary
        return sorted(lines)

    @cached_property
    def _vocabulary(self) -> tuple[Counter[str], set[str], list[str]]:
        titles: Counter[str] = Counter()
        words: set[str] = set()
        skips: list[str] = []
        for path in self._test_files():
            text = _read(path)
            titles.update(title for _, title in _QUOTED.findall(text))
            words.update(re.findall(r"\w+", text))
            skips += ["".join(line.split()) for line in text.splitlines() if _MAY_SKIP.search(line)]
        return titles, words, skips

    def _find(self, name: str) -> list[Path]:
        """Those whose paths end most alike. A runner gives a path from anywhere, and Java's only the file's name."""
        candidates = self._files.get(os.path.basename(name), [])
        exact = (self._folder / name).resolve()
        if exact in candidates:
            return [exact]
        likeness = {path: shared_start(path.parts[::-1], Path(name).parts[::-1]) for path in sorted(candidates)}
        greatest = max(likeness.values(), default=0)
        if greatest == 1 and "/" in name and not _OWN_TEST_FILE.search(exact.name):  # a library's file of that name
            return []
        return [path for path in likeness if likeness[path] == greatest]

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        """By their names."""
        files = defaultdict(list)
        for path in _walk(self._root):
            files[path.name].append(path)
        return files


def possible_titles(name: str) -> list[str]:
    """A runner puts the titles of the suites before a test's own."""
    words = name.rpartition("::")[2].split(" ")
    return [" ".join(words[start:]) for start in range(len(words))]


def _walk(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name not in _NOT_THE_TEAMS]
        for name in names:
            if re.search(f"{_CODE}$", name):
                yield Path(folder, name)


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", errors="replace")
    except OSError:
        return ""


def _statement(lines: list[str]) -> str:
    """From the first of these lines until its brackets close, without white space. A block's body is left out."""
    text = ""
    for line in lines:
        text += "".join(line.split())
        if text.endswith("{") or text.count("(") <= text.count(")"):
            break
    return text
