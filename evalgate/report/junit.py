"""`junit.xml`. A wrong answer is a <failure>; a case that could not run is an <error>.

A failure that is excused is <skipped>, so that viewers show a green gate as green.
"""

import re
from collections.abc import Iterator
from html import escape

from evalgate.base.text import clip, joined
from evalgate.gate.decision import CaseResult
from evalgate.report.changes import standing
from evalgate.report.report import Report, cause_of

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _xml(text: str, length: int = 2000) -> str:
    return escape(_NOT_IN_XML.sub("\ufffd", clip(text, length)))


def render_junit(report: Report) -> Iterator[str]:
    decision, counts = report.decision, report.decision.counts
    excused = sum(case.excused for case in decision.cases)
    failures = counts.behavior_failure - excused
    # A gate can be red with no case to show for it: a threshold, a bad config. Viewers must not call that green.
    unexplained = decision.verdict != "passed" and not failures + counts.infrastructure_failure
    gate_failed = unexplained and decision.verdict == "failed"
    sums = (
        f'name="{_xml(report.title)}" tests="{counts.planned + unexplained}" '
        f'failures="{failures + gate_failed}" '
        f'errors="{counts.infrastructure_failure + (unexplained and not gate_failed)}" '
        f'skipped="{counts.skipped + excused}" time="{report.manifest.duration_s or 0}"'
    )
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites {sums}>\n<testsuite {sums}>\n'
    for case in decision.cases:
        seconds = sum(entry.latency_s or 0 for entry in case.planned)
        names = f'classname="{_xml(case.eval.id)}" name="{_xml(report.label(case))}"'
        skipped = ", ".join(case.not_applicable)
        aside = f"<system-out>not applicable: {_xml(skipped)}</system-out>" if skipped else ""
        yield f'<testcase {names} time="{seconds:.3f}">{_outcome(report, case)}{aside}</testcase>\n'
    if unexplained:
        tag, message = "failure" if gate_failed else "error", _xml("; ".join(decision.reasons))
        outcome = f'<{tag} message="{message}"/>'
        yield f'<testcase classname="evalgate" name="gate" time="0.000">{outcome}</testcase>\n'
    yield "</testsuite>\n</testsuites>\n"


def _outcome(report: Report, case: CaseResult) -> str:
    if case.disposition == "behavior_failure":
        misses = report.misses(case)
        body = "\n\n".join(
            _xml(f"{miss.check}: expected {miss.expected}")
            + _xml(f"\ngot: {miss.got}")
            + _xml(f"\n{miss.reason or ''}")
            for miss in misses
        )
        tag = "skipped" if case.excused else "failure"
        first = f"{misses[0].check}: expected {misses[0].expected}"
        message = joined("; ", "excused" if case.excused else "", standing(report, case), first)
        return f'<{tag} message="{_xml(message, 300)}">{body}</{tag}>'
    if case.disposition == "infrastructure_failure":
        return f'<error message="{_xml(cause_of(case))}">{_xml(report.detail(case) or "")}</error>'
    if case.disposition == "skipped" and case.representative_try:
        return f'<skipped message="{_xml(report.read(case.representative_try.id).skip_reason or "")}"/>'
    return ""
