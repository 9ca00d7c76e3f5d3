"""The log as the runner reads it: warnings and errors become annotations."""

import re
from collections import Counter
from typing import NamedTuple, TextIO

from evalgate.base.console import Console, inert
from evalgate.base.redaction import Redactor
from evalgate.base.text import clip, counted, joined
from evalgate.gate.decision import CaseResult
from evalgate.report.misses import also_failed
from evalgate.report.report import Report, cause_of, needs_attention

MOST_ANNOTATIONS = 10  # of each level; the runner shows no more
_MOST_LINES = 3  # of one annotation
_PLACE = re.compile(r"([^\s:][^:\n]*):([0-9]+):")


def _escape_message(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _escape_property(text: str) -> str:
    return _escape_message(text).replace(":", "%3A").replace(",", "%2C")


class ActionConsole(Console):
    def __init__(self, stream: TextIO, redactor: Redactor, *, on_runner: bool) -> None:
        super().__init__(stream, redactor)
        self._on_runner = on_runner

    def warn(self, text: str) -> None:
        self.annotate("warning", text, **_place_in(text))

    def error(self, text: str) -> None:
        self.annotate("error", text, **_place_in(text))

    def hide(self, secret: str) -> None:
        super().hide(secret)
        if self._on_runner and secret.strip():  # anywhere else this line would only show the secret
            print(f"::add-mask::{_escape_message(secret)}", file=self.stream, flush=True)

    def annotate(self, level: str, text: str, **properties: str) -> None:
        command = level
        if properties:
            pairs = [f"{key}={_escape_property(self._safe(value))}" for key, value in properties.items()]
            command = f"{level} {','.join(pairs)}".strip()
        print(f"::{command}::{_escape_message(self._safe(text))}", file=self.stream, flush=True)

    def _safe(self, text: str) -> str:
        lines = self.redactor.error_text(text).splitlines()
        return "\n".join(inert(line) for line in lines)


def _place_in(message: str) -> dict[str, str]:
    """The file and line with which a message starts, as an annotation's properties."""
    match = _PLACE.match(message)
    if not match:
        return {}
    return {"file": match[1], "line": match[2]}


def annotate_evals(report: Report, console: ActionConsole) -> None:
    """One annotation on the line of each eval or test that failed. If the gate holds all the same, it is a notice."""
    decision = report.decision
    lines_by_place = _lines_by_place(report)
    level = "notice" if decision.verdict == "passed" else "error"
    for (eval_id, file, line), lines in _each_eval_first(lines_by_place)[:MOST_ANNOTATIONS]:
        results = [result for result in decision.evals if result.eval.id == eval_id]
        passed = sum(result.counts.passed for result in results)
        planned = sum(result.counts.planned for result in results)
        title = f"{eval_id}: {passed:,} of {counted(planned, 'case')} passed"
        if len(results) > 1:
            title += f", on {len(results)} targets together"
        console.annotate(level, "\n".join(lines), title=title, file=file, line=str(line))
    if not lines_by_place and decision.verdict in ("failed", "inconclusive"):
        console.annotate("error", "\n".join(decision.reasons), title=report.headline)


class _Place(NamedTuple):
    eval_id: str
    file: str
    line: int


def _place_of(report: Report, case: CaseResult) -> _Place:
    test = report.external_test(case)
    if test and test.file and test.line:
        return _Place(case.eval.id, test.file, test.line)
    return _Place(case.eval.id, case.eval.file, case.eval.line)


def _each_eval_first(lines_by_place: dict[_Place, list[str]]) -> list[tuple[_Place, list[str]]]:
    """So that one suite's many tests do not take all the annotations."""
    earlier: Counter[str] = Counter()
    ranks = {}
    for place in lines_by_place:
        ranks[place] = earlier[place.eval_id]
        earlier[place.eval_id] += 1
    return sorted(lines_by_place.items(), key=lambda item: ranks[item[0]])


def _lines_by_place(report: Report) -> dict[_Place, list[str]]:
    """Each place's first failures or, if it has none, its first case that could not run."""
    lines_by_place: dict[_Place, list[str]] = {}
    for case in report.failures:
        if not needs_attention(case):
            continue
        lines = lines_by_place.setdefault(_place_of(report, case), [])
        if len(lines) < _MOST_LINES:
            lines.append(_describe_failure(report, case))
    for outage in report.outages:
        for case in outage.cases:
            if case.representative_attempt:
                line = f"{report.label(case)} could not run: {cause_of(case)}"
                lines_by_place.setdefault(_place_of(report, case), [line])
    return lines_by_place


def _describe_failure(report: Report, case: CaseResult) -> str:
    text = report.label(case)
    misses = report.misses(case)
    if misses and report.manifest.plan.private:
        text += f": {misses[0].label} failed"
    elif misses:
        text += f": expected {clip(misses[0].expected, 200)}, got {clip(misses[0].got, 200)}"
        if misses[0].reason:
            text += f" ({clip(misses[0].reason, 200)})"
    text = joined("; ", text, also_failed(misses[1:]))
    return " ".join(text.split())
