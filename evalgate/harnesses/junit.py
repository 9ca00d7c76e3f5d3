"""Any command that writes JUnit XML. It can only run everything."""

import math
import re
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from evalgate.base.errors import TryFailed
from evalgate.base.outcome import Outcome
from evalgate.base.processes import Child
from evalgate.base.text import joined
from evalgate.harnesses.tool import Order, Results, Tool, ToolBroke, distinct, tested

_EXCEPTION = re.compile(r"(Error|Exception|Timeout|Throwable)$|^[a-z]\w*(\.\w+)*\.[A-Z]\w*$")
_ASSERTION = re.compile(
    r"assert|expect(ation|ed)|ComparisonFailure|MultipleFailures|NotSatisfied|TestFailed|Xunit\.Sdk", re.I
)
_CLASS_NAME = re.compile(r"[\w.$]{1,80}")
_SHELL_CODES = range(126, 160)  # not found, or ended by a signal


class Junit(Tool):
    pace = "whole"

    async def run(self, order: Order, results: Results) -> None:
        command, name = self.arguments
        _remove_stale(self.runtime.folder / name, name)
        child = await self.execute(command, order.url)
        root = self._written(name, child)
        cases = _named_cases(root)
        failed = sum(case.find("failure") is not None or case.find("error") is not None for case in cases.values())
        code = child.code or 0
        if code < 0 or (code in _SHELL_CODES and code != failed):
            raise self.broke(f"the command {child.ending}, so `{name}` may lack tests", child)
        if not cases:
            raise self.broke(f"the command {child.ending}, and `{name}` holds no test", child)
        if _failed_outside_tests(root, failed) or (code and not failed):
            raise self.broke(f"the command {child.ending}, and failed in a way that no test in `{name}` shows", child)
        results.plan = dict.fromkeys(cases, "junit")  # the file does not say what a test checks
        for case_name, case in cases.items():
            results.outcomes[case_name].append(_outcome(case))

    def _written(self, name: str, child: Child) -> Element:
        advice = "Check that it runs by hand, and that `file` is where it writes JUnit XML"
        try:
            root = ElementTree.parse(self.runtime.folder / name).getroot()
        except OSError:
            raise self.broke(f"the command {child.ending}, and did not write `{name}`", child, advice) from None
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            found = f"`{name}` is empty, cut short or no XML ({error})"
            raise self.broke(f"the command {child.ending}, and {found}", child, advice) from None
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        if root.tag not in ("testsuite", "testsuites"):
            raise self.broke(f"`{name}` is XML, but not JUnit's", child, advice)
        return root


def _remove_stale(path: Path, name: str) -> None:
    """Only a report, in case `file` names something else by mistake. No other file can be read as one."""
    try:
        with suppress(FileNotFoundError):
            if b"testsuite" in path.read_bytes().replace(b"\0", b""):
                path.unlink()
    except OSError as error:
        raise ToolBroke(f"an earlier `{name}` cannot be removed: {error.strerror}. Name another `file`") from None


def _named_cases(root: Element) -> dict[str, Element]:
    suites = {case: suite.get("name") for suite in root.iter("testsuite") for case in suite.findall("testcase")}

    def name_of(case: Element) -> str:
        own, group = case.get("name", "").strip(), (case.get("classname") or suites.get(case) or "").strip()
        return own if group == own else joined("::", group, own)

    cases = list(root.iter("testcase"))
    return dict(zip(distinct(map(name_of, cases)), cases, strict=True))


def _failed_outside_tests(root: Element, failed: int) -> bool:
    suites = [root, *root.iter("testsuite")]
    declared = any(suite.get(key, "0").strip("0 ") for suite in suites for key in ("failures", "errors"))
    return (declared and not failed) or any(
        suite.find(tag) is not None for suite in suites for tag in ("failure", "error")
    )


def _outcome(case: Element) -> Outcome:
    problems = [*case.findall("failure"), *case.findall("error")]
    missed = next((each for each in problems if each.tag == "failure" and not _is_exception(each)), None)
    if problems and missed is None:
        kind = problems[0].get("type", "")
        message = f"the test raised {kind if _CLASS_NAME.fullmatch(kind) else 'an error'}"
        return Outcome(fault=TryFailed("error_event", message, _said(problems[0]), retryable=True).fault)
    skipped = case.find("skipped")
    if missed is None and (skipped is not None or case.get("status") in ("notrun", "disabled", "skipped")):
        return Outcome(skip_reason="" if skipped is None else _said(skipped))
    if missed is None and case.get("status") in ("fail", "failed", "error"):
        missed = Element("failure", message="its status is a failure")
    properties = ((each.get("name", ""), _number(each.get("value"))) for each in case.iter("property"))
    numbers = [(name, value) for name, value in properties if name and value is not None]
    seconds = _number(case.get("time"))
    return tested(
        "junit",
        None if missed is None else _said(missed),
        seconds if seconds is not None and math.isfinite(seconds) else None,
        numbers,
    )


def _is_exception(failure: Element) -> bool:
    kind = failure.get("type", "").strip()
    if _said(failure).startswith("Snapshot "):  # vitest's has the type `Error`
        return False
    return bool(_EXCEPTION.search(kind)) and not _ASSERTION.search(kind.replace("Unexpected", ""))


def _said(element: Element) -> str:
    return (element.get("message") or element.text or "").strip()


def _number(text: str | None) -> float | None:
    with suppress(ValueError):
        return float(text or "")
    return None
