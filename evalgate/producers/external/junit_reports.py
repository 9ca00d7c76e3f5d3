"""Finds and reads JUnit XML files, a piece at a time, and keeps only what a verdict needs."""

import codecs
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from glob import glob
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, XMLPullParser

from evalgate.base.frozen import frozen

_PIECE = 256 * 1024
_ENCODING = re.compile(rb"""<\?xml[^>]+encoding=["']([\w-]+)""")
# Runners copy colours and other control characters from a test's output, though XML allows none of them.
_COLOUR = re.compile(r"(?:\x1b|&#0*27;|&#x0*1[bB];|#x1B)\[[0-9;]*[A-Za-z]")
_CONTROL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#0*(?:[0-8]|1[124-9]|2\d|3[01]);|&#x0*(?:[0-8bcefBCEF]|1[0-9a-fA-F]);"
)
# Surefire's elements for the other attempts of a test, which Gradle, nextest and Playwright write too.
_RERUNS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")


class Problem(NamedTuple):
    """A `<failure>` or an `<error>`."""

    is_error: bool
    type: str
    message: str
    trace: str


@frozen(slots=True)
class Entry:
    """A `<testcase>`."""

    name: str
    classname: str
    suites: tuple[str, ...]  # the names of those around it, the outermost first
    file: str
    host: str  # Playwright's project
    writer: str  # the name of the report's root, by which some runners are known
    report: Path
    position: int  # among all the entries of its run
    problems: tuple[Problem, ...] = ()
    reruns: tuple[Problem, ...] = ()
    skip_reason: str | None = None
    is_xfail: bool = False  # so whether it counts as skipped depends on its result
    seconds: float | None = None
    numbers: tuple[tuple[str, float], ...] = ()
    printed: str = ""  # only if it failed

    @property
    def status(self) -> Literal["passed", "failed", "skipped"]:
        """Its runner's word. A test that is still to do may have a failure, and is skipped all the same."""
        if self.skip_reason is not None:
            return "skipped"
        return "failed" if self.problems else "passed"


@dataclass
class Report:
    """What all the files of one run hold."""

    entries: list[Entry] = field(default_factory=list)
    has_suite_failure: bool = False  # outside any test
    counts_failures: bool = False  # in a suite's totals


def find_reports(folder: Path, name: str) -> list[Path]:
    """`name` is a file, a folder or a pattern."""
    path = folder / name
    if path.is_file():
        return [path]
    if path.is_dir():
        return sorted(path.rglob("*.xml"))
    paths = []
    for match in sorted(glob(name, root_dir=folder, recursive=True)):
        if (folder / match).is_file() or (folder / match).is_dir():
            paths += find_reports(folder, match)
    return paths


def read_into(report: Report, path: Path) -> bool:
    """Whether the file is JUnit's. Raises OSError, ParseError, LookupError or ValueError."""
    parents: list[Element] = []
    for event, element in _events(path):
        if event == "start":
            element.tag = element.tag.rpartition("}")[2]  # without its namespace
            if not parents and element.tag not in ("testsuite", "testsuites"):
                return False
            parents.append(element)
            continue
        parents.pop()
        if element.tag == "testcase":
            report.entries.append(_entry(element, parents, path, len(report.entries)))
            parents[-1].remove(element)
        elif element.tag in ("testsuite", "testsuites"):
            report.has_suite_failure |= any(child.tag in ("failure", "error") for child in element)
            report.counts_failures |= any(element.get(key, "0").strip("0 ") for key in ("failures", "errors"))
            element.clear()
    return True


def _events(path: Path) -> Iterator[tuple[str, Element]]:
    parser: XMLPullParser[Element] = XMLPullParser(("start", "end"))
    with path.open(encoding=_encoding_of(path), errors="replace") as file:
        left_over = ""
        while piece := file.read(_PIECE):
            # Up to the end of a tag, so that no colour code is cut in two.
            text, bracket, left_over = (left_over + piece).rpartition(">")
            parser.feed(_CONTROL.sub("", _COLOUR.sub("", text + bracket)))
            yield from parser.read_events()  # type: ignore[misc]
    parser.close()
    yield from parser.read_events()  # type: ignore[misc]


def _encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(200)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if declared := _ENCODING.match(start):
        return declared[1].decode()
    return "utf-8-sig"


def _entry(case: Element, parents: list[Element], path: Path, position: int) -> Entry:
    suites = [parent for parent in parents if parent.tag == "testsuite"]
    nearest = (suites or parents)[-1]
    problems = [_problem(child) for child in case if child.tag in ("failure", "error")]
    if not problems and case.get("status") in ("fail", "failed", "error"):
        problems = [Problem(is_error=False, type="", message="its status is a failure", trace="")]
    numbers = []
    for element in case.iter("property"):
        name, value = element.get("name"), _number(element.get("value"))
        if name and value is not None:
            numbers.append((name, value))
    seconds = _number(case.get("time"))
    if seconds is not None and not math.isfinite(seconds):
        seconds = None
    return Entry(
        name=case.get("name", "").strip(),
        classname=case.get("classname", "").strip(),
        suites=tuple(suite.get("name", "").strip() for suite in suites),
        file=case.get("file") or nearest.get("file", ""),
        host=nearest.get("hostname", ""),
        writer=parents[0].get("name", ""),
        report=path,
        position=position,
        problems=tuple(problems),
        reruns=tuple(_problem(child) for child in case if child.tag in _RERUNS),
        skip_reason=_skip_reason(case, problems),
        is_xfail=case.find("skipped[@type='pytest.xfail']") is not None,
        seconds=seconds,
        numbers=tuple(numbers),
        printed=_printed(case) if problems else "",
    )


def _printed(case: Element) -> str:
    texts = [(child.text or "").strip() for child in case if child.tag in ("system-out", "system-err")]
    return "\n".join(filter(None, texts))


def _skip_reason(case: Element, problems: list[Problem]) -> str | None:
    skipped = case.find("skipped")
    if skipped is None:
        is_skipped = not problems and case.get("status") in ("notrun", "disabled", "skipped")
        return "" if is_skipped else None
    # pytest writes both for a test with one subtest that is skipped and one that fails, or whose teardown raises.
    if problems and (skipped.get("type", "").startswith("pytest.") or any(problem.is_error for problem in problems)):
        return None
    return (skipped.get("message") or skipped.text or "").strip()


def _problem(element: Element) -> Problem:
    trace = (element.findtext("stackTrace") or element.text or "").strip()
    message = (element.get("message") or "").strip() or trace
    return Problem(element.tag.endswith(("error", "Error")), element.get("type", "").strip(), message, trace)


def _number(text: str | None) -> float | None:
    with suppress(ValueError):
        return float(text or "")
    return None
