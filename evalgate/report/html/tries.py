"""One try as a conversation, each check beside its turn."""

import json
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from markupsafe import Markup

from evalgate.base.json_values import as_text
from evalgate.base.records import Attempt, CheckResult, Fault, Turn
from evalgate.base.text import clip, joined
from evalgate.report import figures
from evalgate.report.html.markup import aside, badge, excerpt, labelled, moment, prose
from evalgate.report.misses import WITHHELD

_dotted = partial(joined, " · ")


class CheckView(NamedTuple):
    tone: str
    title: str
    outcome: str
    facts: Markup


class TurnView(NamedTuple):
    message: str
    folds: list[tuple[str, str, Markup]]  # tool calls and context: title, preview, content
    reply: str
    facts: str
    checks: list[CheckView]


class TryView(NamedTuple):
    title: Markup
    label: str  # tells it from those beside it
    turns: list[TurnView]
    notice: Markup
    record: str


def try_view(attempt: Attempt, whose: str, length: int, *, private: bool) -> TryView:
    which = f"Trial {attempt.trial}" + (f", try {attempt.try_number}" if attempt.try_number > 1 else "")
    origin = "graded again, with no new call" if attempt.regraded else ""
    return TryView(
        title=badge(attempt.disposition) + f" {_dotted(whose, which, origin)}",
        label=whose or which,
        turns=list(_turn_views(attempt, length, private=private)),
        notice=_fault_notice(attempt.fault, length) if attempt.fault else _other_notice(attempt),
        record=_dotted(f"record {attempt.id}", moment(attempt.started_at)),
    )


def _fault_notice(fault: Fault, length: int) -> Markup:
    kind = _dotted(fault.source, fault.category, "can be retried" if fault.retryable else "cannot be retried")
    said = Markup("<samp>{}</samp>").format(excerpt(fault.detail, length)) if fault.detail else ""
    return prose(fault.message) + aside(kind) + said


def _other_notice(attempt: Attempt) -> Markup:
    if attempt.disposition == "skipped":
        return prose(f"Skipped: {attempt.skip_reason}" if attempt.skip_reason else "Skipped.")
    return Markup("" if attempt.turns else "No conversation was recorded.")


def _turn_views(attempt: Attempt, length: int, *, private: bool) -> Iterator[TurnView]:
    last = len(attempt.turns) - 1
    checks: dict[int, list[CheckView]] = {}
    for check in attempt.checks:
        checks.setdefault(check.turn if 0 <= check.turn <= last else last, []).append(_check_view(check, length))
    if not attempt.turns and checks:
        yield TurnView("", [], "", "", checks[last])
    for index, turn in enumerate(attempt.turns):
        nothing = "(empty)" if turn.message else ""  # another tool's test has no conversation
        reply = WITHHELD if private else excerpt(turn.reply, length) if turn.reply.strip() else nothing
        yield TurnView(
            message=WITHHELD if private else excerpt(turn.message, length),
            folds=list(_folds(turn, length)),
            reply="" if turn.unanswered else reply,
            facts=_turn_facts(turn),
            checks=checks.get(index, []),
        )


def _folds(turn: Turn, length: int) -> Iterator[tuple[str, str, Markup]]:
    for call in turn.tool_calls or ():
        preview = "" if call.arguments is None else clip(as_text(call.arguments), 120)
        content = _labelled(length, Arguments=_pretty(call.arguments), Result=_pretty(call.result), Id=call.id)
        yield _dotted(clip(call.name, 120), call.approval), preview, content
    if turn.context is not None:
        yield "context", clip(as_text(turn.context), 120), _labelled(length, Context=_pretty(turn.context))


def _pretty(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, indent=2, ensure_ascii=False)


def _labelled(length: int, **texts: str | None) -> Markup:
    return labelled((label, excerpt(text, length)) for label, text in texts.items() if text)


def _turn_facts(turn: Turn) -> str:
    counts = vars(turn.usage) if turn.usage else {}
    tokens = [f"{count:,} {kind.removesuffix('_tokens')}" for kind, count in counts.items() if count is not None]
    facts = [
        turn.cut_short and f"cut short: {turn.cut_short}",
        turn.model,
        None if turn.latency_s is None else figures.seconds(turn.latency_s),
        f"tokens: {', '.join(tokens)}" if tokens else None,
        None if turn.cost_usd is None else figures.dollars(turn.cost_usd),
        turn.session and f"session {turn.session}",
        turn.trace_id and f"trace {turn.trace_id}",
    ]
    return _dotted(*(fact and clip(fact, 200) for fact in facts))


def _check_view(check: CheckResult, length: int) -> CheckView:
    if check.passed is None:
        tone, outcome = ("infra", "not graded") if check.applicable else ("skip", "not applicable")
    elif check.passed:
        tone, outcome = "pass", "passed"
    else:
        tone, outcome = ("soft" if check.soft else "fail"), "failed"
    scored = check.score is not None and check.score != check.passed
    facts = _labelled(
        length,
        Expected=check.expected,
        With=None if check.expected_arguments is None else as_text(check.expected_arguments),
        Got="(empty)" if check.actual == "" else check.actual,
        Reason=check.reason,
    )
    outcomes = [outcome, "soft" if check.soft else "", f"score {figures.number(check.score)}" if scored else ""]
    return CheckView(tone, clip(check.name, 120), _dotted(*outcomes), facts)
