"""Any command that writes JUnit XML. It can only run everything."""

import math
import re
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from evalgate.base.errors import AttemptFailed
from evalgate.base.outcome import Outcome
from evalgate.base.processes import Child
from evalgate.base.text import joined, unique_names
from evalgate.producers.external.tool import Order, Results, Tool, ToolBroke, verdict_outcome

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
        root = self._read_report(name, child)
        cases = _named_cases(root)
        failed = sum(_has_failure(case) for case in cases.values())
        code = child.code or 0
        if code < 0 or (code in _SHELL_CODES and code != failed):  # some runners exit with the number of failures
            raise self.broke(f"the command {child.ending}, so `{name}` may lack tests", child)
        if not cases:
            raise self.broke(f"the command {child.ending}, and `{name}` holds no test", child)
        if _failed_outside_tests(root, failed) or (code and not failed):
            raise self.broke(f"the command {child.ending}, and failed in a way that no test in `{name}` shows", child)
        results.plan = dict.fromkeys(cases, "junit")  # the file does not say what a test checks
        for case_name, case in cases.items():
            results.outcomes[case_name].append(_outcome(case))

    def _read_report(self, name: str, child: Child) -> Element:
        advice = "Check that it runs by hand, and that `file` is where it writes JUnit XML"
        try:
            root = ElementTree.parse(self.runtime.folder / name).getroot()
        except OSError:
            raise self.broke(f"the command {child.ending}, and did not write `{name}`", child, advice) from None
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            cause = f"the command {child.ending}, and `{name}` is empty, cut short or no XML ({error})"
            raise self.broke(cause, child, advice) from None
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]  # without its namespace
        if root.tag not in ("testsuite", "testsuites"):
            raise self.broke(f"`{name}` is XML, but not JUnit's", child, advice)
        return root


def _remove_stale(path: Path, name: str) -> None:
    """Removes only a report, in case `file` names something else by mistake. No other file can be read as one."""
    try:
        with suppress(FileNotFoundError):
            if b"testsuite" in path.read_bytes().replace(b"\0", b""):
                path.unlink()
    except OSError as error:
        raise ToolBroke(f"an earlier `{name}` cannot be removed: {error.strerror}", "Name another `file`") from None


def _named_cases(root: Element) -> dict[str, Element]:
    suite_names = {}
    for suite in root.iter("testsuite"):
        for case in suite.findall("testcase"):
            suite_names[case] = suite.get("name")
    cases = list(root.iter("testcase"))
    names = unique_names(_case_name(case, suite_names.get(case)) for case in cases)
    return dict(zip(names, cases, strict=True))


def _case_name(case: Element, suite_name: str | None) -> str:
    name = case.get("name", "").strip()
    group = (case.get("classname") or suite_name or "").strip()
    if group == name:
        return name
    return joined("::", group, name)


def _has_failure(element: Element) -> bool:
    return element.find("failure") is not None or element.find("error") is not None


def _failed_outside_tests(root: Element, failed_tests: int) -> bool:
    """Whether a suite has a failure of its own, or counts failures although no test shows one."""
    for suite in (root, *root.iter("testsuite")):
        if _has_failure(suite):
            return True
        counts_failures = any(suite.get(key, "0").strip("0 ") for key in ("failures", "errors"))
        if counts_failures and not failed_tests:
            return True
    return False


def _outcome(case: Element) -> Outcome:
    failures = case.findall("failure")
    for failure in failures:
        if not _is_exception(failure):
            return _verdict(case, _message(failure))

    if exceptions := failures + case.findall("error"):
        kind = exceptions[0].get("type", "")
        if not _CLASS_NAME.fullmatch(kind):
            kind = "an error"
        raised = AttemptFailed("error_event", f"the test raised {kind}", _message(exceptions[0]), retryable=True)
        return Outcome(fault=raised.fault)

    skipped = case.find("skipped")
    if skipped is not None:
        return Outcome(skip_reason=_message(skipped))
    if case.get("status") in ("notrun", "disabled", "skipped"):
        return Outcome(skip_reason="")
    if case.get("status") in ("fail", "failed", "error"):
        return _verdict(case, "its status is a failure")
    return _verdict(case, None)


def _verdict(case: Element, failure: str | None) -> Outcome:
    numbers = []
    for element in case.iter("property"):
        name = element.get("name")
        value = _number(element.get("value"))
        if name and value is not None:
            numbers.append((name, value))
    seconds = _number(case.get("time"))
    if seconds is not None and not math.isfinite(seconds):
        seconds = None
    return verdict_outcome("junit", failure, seconds, numbers)


def _is_exception(failure: Element) -> bool:
    """Whether a `<failure>` reports an exception, and not a failed assertion."""
    kind = failure.get("type", "").strip()
    if _message(failure).startswith("Snapshot "):  # vitest's has the type `Error`
        return False
    return bool(_EXCEPTION.search(kind)) and not _ASSERTION.search(kind.replace("Unexpected", ""))


def _message(element: Element) -> str:
    return (element.get("message") or element.text or "").strip()


def _number(text: str | None) -> float | None:
    with suppress(ValueError):
        return float(text or "")
    return None
