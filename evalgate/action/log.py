"""The log as the runner reads it: warnings and errors become annotations."""

import re
from typing import TextIO

from evalgate.base.console import Console, inert
from evalgate.base.redaction import Redactor
from evalgate.base.text import clip, counted
from evalgate.report.report import Report, cause_of

MOST_ANNOTATIONS = 10  # of each level; the runner shows no more
_PLACE = re.compile(r"([^\s:][^:\n]*):([0-9]+):")


def _encoded(text: str, special: str = "%\r\n") -> str:
    return "".join(f"%{ord(each):02X}" if each in special else each for each in text)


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
            print(f"::add-mask::{_encoded(secret)}", file=self.stream, flush=True)

    def annotate(self, level: str, text: str, **properties: str) -> None:
        listed = ",".join(f"{key}=" + _encoded(self._safe(value), "%\r\n:,") for key, value in properties.items())
        print(f"::{f'{level} {listed}'.strip()}::{_encoded(self._safe(text))}", file=self.stream, flush=True)

    def _safe(self, text: str) -> str:
        return "\n".join(map(inert, self.redactor.text(text).splitlines()))


def _place_in(message: str) -> dict[str, str]:
    match = _PLACE.match(message)
    return {"file": match[1], "line": match[2]} if match else {}


def annotate_evals(report: Report, console: ActionConsole) -> None:
    """One annotation for each eval that failed, on its line. If the gate holds all the same, it is only a notice."""
    decision = report.decision
    by_eval: dict[str, list[str]] = {}
    for case in (case for case in report.failures if not case.excused):
        lines = by_eval.setdefault(case.eval.id, [])
        if len(lines) < 3:
            misses = [f"expected {clip(m.expected, 200)}, got {clip(m.got, 200)}" for m in report.misses(case)[:1]]
            lines.append(" ".join(": ".join([report.label(case), *misses]).split()))
    for cause in report.outages:
        for case in cause.cases:
            if case.representative_try:
                by_eval.setdefault(case.eval.id, [f"{report.label(case)} could not run: {cause_of(case)}"])

    level = "notice" if decision.verdict == "passed" else "error"
    for name, lines in list(by_eval.items())[:MOST_ANNOTATIONS]:
        results = [result for result in decision.evals if result.eval.id == name]
        passed, planned = (sum(getattr(each.counts, count) for each in results) for count in ("passed", "planned"))
        title = f"{name}: {passed:,} of {counted(planned, 'case')} passed"
        planned_eval = results[0].eval
        console.annotate(level, "\n".join(lines), title=title, file=planned_eval.file, line=str(planned_eval.line))
    if not by_eval and decision.verdict in ("failed", "inconclusive"):
        console.annotate("error", "\n".join(decision.reasons), title=report.headline)
