"""One attempt as a conversation, each check beside its turn."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup

from evalgate.base.json_values import as_text
from evalgate.base.records import Attempt, CheckResult, Fault, Turn, Usage
from evalgate.base.text import clip, joined
from evalgate.report import figures
from evalgate.report.arguments import Difference, wrong_arguments
from evalgate.report.html.calls import Fold
from evalgate.report.html.files import with_files
from evalgate.report.html.markup import DOT, badge, excerpt, labelled, prose, timestamp
from evalgate.report.html.steps import step_tree
from evalgate.report.misses import WITHHELD, calls_seen

_MOST_DIFFERENCES = 10


class CheckView(NamedTuple):
    tone: str
    title: str
    outcome: str
    facts: Markup


class TurnView(NamedTuple):
    message: str
    folds: list[Fold]
    reply: str
    facts: str
    checks: list[CheckView]
    steps: Markup = Markup()  # the tree of its trace


class AttemptView(NamedTuple):
    title: Markup
    label: str  # tells it from the attempts beside it
    turns: list[TurnView]
    notice: Markup
    record: str
    is_baseline: bool


def attempt_view(attempt: Attempt, source: str, length: int, *, private: bool) -> AttemptView:
    """`source` names its target and side, if the run has several. Each text is cut to about `length` characters."""
    position = f"Trial {attempt.trial}"
    if attempt.number > 1:
        position += f", attempt {attempt.number}"
    title = joined(DOT, source, position)
    if attempt.regraded:
        title += f"{DOT}graded again, with no new call"
    return AttemptView(
        title=badge(attempt.disposition) + f" {title}",
        label=source or position,
        turns=list(_turn_views(attempt, length, private=private)),
        notice=_notice(attempt, length),
        record=joined(DOT, f"record {attempt.id}", timestamp(attempt.started_at)),
        is_baseline=attempt.side != "head",
    )


def _notice(attempt: Attempt, length: int) -> Markup:
    if attempt.fault:
        return _fault_notice(attempt.fault, length)
    if attempt.disposition == "skipped":
        if attempt.skip_reason:
            return prose(f"Skipped: {attempt.skip_reason}")
        return Markup("Skipped.")
    if not attempt.turns:
        return Markup("No conversation was recorded.")
    return Markup()


def _fault_notice(fault: Fault, length: int) -> Markup:
    notice = prose(fault.message)
    if fault.detail:
        notice += Markup("<samp>{}</samp>").format(excerpt(fault.detail, length))
    return notice


def _turn_views(attempt: Attempt, length: int, *, private: bool) -> Iterator[TurnView]:
    last = len(attempt.turns) - 1
    checks_by_turn: dict[int, list[CheckView]] = {}
    for check in attempt.checks:
        index = check.turn
        if not 0 <= index <= last:
            index = last
        differences = wrong_arguments(check, calls_seen(attempt, check))
        checks_by_turn.setdefault(index, []).append(_check_view(check, differences, length))

    if attempt.checks and not attempt.turns:
        yield TurnView(message="", folds=[], reply="", facts="", checks=checks_by_turn[last])
    for index, turn in enumerate(attempt.turns):
        message = WITHHELD if private else excerpt(turn.message, length)
        yield TurnView(
            message=with_files(message, turn.files),
            folds=list(_folds(turn, length)),
            reply=_reply(turn, length, private=private),
            facts=_turn_facts(turn),
            checks=checks_by_turn.get(index, []),
            steps=step_tree(turn.trace, length),
        )


def _reply(turn: Turn, length: int, *, private: bool) -> str:
    if turn.unanswered:
        return ""
    if private:
        return WITHHELD
    if turn.reply.strip():
        return excerpt(turn.reply, length)
    if turn.message or turn.files:
        return "(empty)"
    return ""  # an external suite's test has no conversation


def _folds(turn: Turn, length: int) -> Iterator[Fold]:
    for call in turn.seen_calls:
        title = joined(DOT, clip(call.name, 120), call.approval)
        texts = {"Arguments": _pretty(call.arguments), "Result": _pretty(call.result), "Id": call.id}
        yield Fold(title, _preview(call.arguments), _excerpts(texts, length), call.arguments)
    if turn.context is not None:
        yield Fold("context", _preview(turn.context), _excerpts({"Context": _pretty(turn.context)}, length))


def _preview(value: object) -> str:
    if value is None:
        return ""
    return clip(as_text(value), 120)


def _pretty(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, indent=2, ensure_ascii=False)


def _excerpts(texts: dict[str, str | None], length: int) -> Markup:
    return labelled({label: excerpt(text, length) for label, text in texts.items() if text})


def _turn_facts(turn: Turn) -> str:
    facts = []
    if turn.cut_short:
        facts.append(f"cut short: {turn.cut_short}")
    if turn.model:
        facts.append(turn.model)
    if turn.latency_s is not None:
        facts.append(figures.seconds(turn.latency_s))
    if tokens := _token_counts(turn.usage):
        facts.append(f"tokens: {tokens}")
    if turn.cost_usd is not None:
        facts.append(figures.dollars(turn.cost_usd))
    if turn.session:
        facts.append(f"session {turn.session}")
    if turn.trace_id:
        facts.append(f"trace {turn.trace_id}")
    if turn.trace:
        facts.append(f"trace {turn.trace.id}")
    return DOT.join(clip(fact, 200) for fact in facts)


def _token_counts(usage: Usage | None) -> str:
    """Such as "400 input, 20 output"."""
    if usage is None:
        return ""
    counts = []
    for field, count in vars(usage).items():
        if count is not None:
            counts.append(f"{count:,} {field.removesuffix('_tokens')}")
    return ", ".join(counts)


def _check_view(check: CheckResult, differences: list[Difference], length: int) -> CheckView:
    tone, outcome = _tone_and_outcome(check)
    if check.soft:
        outcome += f"{DOT}soft"
    if check.score is not None and check.score != check.passed:
        outcome += f"{DOT}score {figures.number(check.score)}"

    facts: dict[str, str | None] = {"Expected": check.expected}
    if check.expected_arguments is not None:
        facts["With"] = as_text(check.expected_arguments)
    if check.actual is not None:
        facts["Got"] = check.actual or "(empty)"
    facts["Reason"] = check.reason
    facts["Differs"] = "\n".join(
        f"{difference.path}: expected {difference.before}, got {difference.now}"
        for difference in differences[:_MOST_DIFFERENCES]
    )
    return CheckView(tone, clip(check.name, 120), outcome, _excerpts(facts, length))


def _tone_and_outcome(check: CheckResult) -> tuple[str, str]:
    if check.passed is None:
        if check.applicable:
            return "infra", "not graded"
        return "skip", "not applicable"
    if check.passed:
        return "pass", "passed"
    if check.soft:
        return "soft", "failed"
    return "fail", "failed"
