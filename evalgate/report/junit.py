"""`junit.xml`. A failure that blocks is a <failure>; a case that blocks because it could not run is an <error>.

Either is <skipped> where the gate allows it, so that viewers show a green gate as green.
"""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

from evalgate.base.text import clip, joined
from evalgate.gate.decision import CaseResult, Decision
from evalgate.report.changes import standing
from evalgate.report.report import Report, cause_of

# ElementTree would write these as they are.
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CASES_AT_ONCE = 100
_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'


def render_junit(report: Report) -> Iterator[str]:
    """In pieces, so that the file can be written without being held."""
    gate_outcome = _gate_outcome(report.decision)
    opening, closing = _suite_tags(_totals(report, gate_outcome))
    yield _DECLARATION + opening
    cases = report.decision.cases
    for start in range(0, len(cases), _CASES_AT_ONCE):
        yield _as_lines(_testcase(report, case) for case in cases[start : start + _CASES_AT_ONCE])
    if gate_outcome:
        gate = Element("testcase", classname="evalgate", name="gate", time="0.000")
        SubElement(gate, gate_outcome, message=_legal("; ".join(report.decision.reasons)))
        yield _as_lines([gate])
    yield closing


def _legal(text: str, length: int = 2000) -> str:
    """The start of a text, with the characters that XML forbids replaced."""
    return _NOT_IN_XML.sub("\ufffd", clip(text, length))


def _as_lines(elements: Iterable[Element]) -> str:
    fragment = Element(None)  # type: ignore[type-var]  # with no tag, only its children are written
    for element in elements:
        element.tail = "\n"
        fragment.append(element)
    return tostring(fragment, encoding="unicode")


def _suite_tags(totals: dict[str, str]) -> tuple[str, str]:
    """What stands before the cases and after them: an empty suite, cut where they belong."""
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals)
    root.text = suite.text = suite.tail = "\n"
    empty = _as_lines([root])
    cut = empty.index("</testsuite>")
    return empty[:cut], empty[cut:]


def _gate_outcome(decision: Decision) -> str | None:
    """The outcome of an extra case named "gate", if one is needed.

    A gate can be red with no case to show for it: a threshold, a bad config. Viewers must not call that green.
    """
    if decision.verdict == "passed" or any(case.blocks for case in decision.cases):
        return None
    if decision.verdict == "failed":
        return "failure"
    if any(_is_error(case, decision) for case in decision.cases):
        return None
    return "error"


def _is_error(case: CaseResult, decision: Decision) -> bool:
    return case.disposition == "infrastructure_failure" and case.key in decision.held_against


def _totals(report: Report, gate_outcome: str | None) -> dict[str, str]:
    decision = report.decision
    tests = decision.counts.planned
    failures = sum(case.blocks for case in decision.cases)
    errors = sum(_is_error(case, decision) for case in decision.cases)
    outcomes = {"failure": failures, "error": errors, "skipped": tests - decision.counts.passed - failures - errors}
    if gate_outcome:
        tests += 1
        outcomes[gate_outcome] += 1
    return {
        "name": _legal(report.title),
        "tests": str(tests),
        "failures": str(outcomes["failure"]),
        "errors": str(outcomes["error"]),
        "skipped": str(outcomes["skipped"]),
        "time": str(report.manifest.execution.duration_s or 0),
    }


def _testcase(report: Report, case: CaseResult) -> Element:
    seconds = sum(attempt.latency_s or 0 for attempt in case.planned)
    name = _legal(report.label(case))
    testcase = Element("testcase", classname=_legal(case.eval.id), name=name, time=f"{seconds:.3f}")
    if case.failed:
        testcase.append(_failed_outcome(report, case))
    elif case.disposition == "infrastructure_failure":
        testcase.append(_could_not_run_outcome(report, case))
    elif case.disposition == "skipped" and case.representative_attempt:
        SubElement(testcase, "skipped", message=_legal(report.skip_reason(case)))
    if not_applicable := ", ".join(case.not_applicable):
        SubElement(testcase, "system-out").text = f"not applicable: {_legal(not_applicable)}"
    return testcase


def _could_not_run_outcome(report: Report, case: CaseResult) -> Element:
    if _is_error(case, report.decision):
        outcome = Element("error", message=_legal(cause_of(case)))
    else:
        outcome = Element("skipped", message=_legal(f"could not run, which the gate allows; {cause_of(case)}"))
    outcome.text = _legal(joined("\n\n", report.detail(case), report.traceback(case)))
    return outcome


def _failed_outcome(report: Report, case: CaseResult) -> Element:
    misses = report.misses(case)
    message = joined("; ", standing(report, case), f"{misses[0].check}: expected {misses[0].expected}")
    if case.blocks:
        outcome = Element("failure", message=_legal(message, 300))
    else:
        outcome = Element("skipped", message=_legal(f"excused; {message}", 300))

    paragraphs = []
    for miss in misses:
        lines = (f"{miss.check}: expected {miss.expected}", f"got: {miss.got}", miss.reason or "")
        paragraphs.append("\n".join(_legal(line) for line in lines))
    outcome.text = "\n\n".join(paragraphs)
    return outcome
