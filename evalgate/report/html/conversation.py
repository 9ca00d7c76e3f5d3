"""What opens under a row: the attempts that explain it side by side, and then the others."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from markupsafe import Markup

from evalgate.base.records import Side
from evalgate.base.text import joined
from evalgate.gate.decision import CaseResult
from evalgate.gate.evidence import AttemptSummary
from evalgate.report.changes import standing
from evalgate.report.html.attempts import AttemptView, TurnView, attempt_view
from evalgate.report.html.calls import aligned
from evalgate.report.html.differences import mark_differences
from evalgate.report.html.markup import DOT, WORDS, code
from evalgate.report.html.tracebacks import code_details
from evalgate.report.links import case_anchor
from evalgate.report.report import Report

_SIDES: tuple[Side, ...] = ("head", "baseline")
_NO_TURN = TurnView(message="", folds=[], reply="", facts="", checks=[])


class Detail(NamedTuple):
    """How much of a case is shown."""

    characters: int  # of each text
    other_attempts: int  # on each side, beyond one of each outcome


class Conversation(NamedTuple):
    attempts: list[AttemptView]  # a column each
    turns: list[tuple[str, list[TurnView]]]  # the message, if all got the same, and each attempt's turn
    details: list[tuple[AttemptView, Markup]]  # of the attempts that have any


class Others(NamedTuple):
    """The attempts of one target and one side that are folded away."""

    title: str
    conversations: list[Conversation]


class Replay(NamedTuple):
    anchor: str
    headings: list[str]
    conversations: list[Conversation]
    others: list[Others]
    remark: str
    rerun: Markup


class _Column(NamedTuple):
    case: CaseResult
    side: Side
    attempt: AttemptSummary


def replay_of(report: Report, cases: Sequence[CaseResult], detail: Detail) -> Replay:
    """`cases` is one case on each of its targets, the weightiest first."""
    leading = _leading_columns(report, cases)
    shown_ids = {column.attempt.id for column in leading}
    conversations = []
    if len(leading) > 1:
        conversations.append(_conversation(report, leading, detail))
    for column in leading:
        counterpart = _counterpart(report, column)
        # Where the targets already stand side by side, only one that did not pass, or moved, is worth a second look.
        has_moved = column.case.key in report.moves
        if counterpart and (len(leading) == 1 or column.case.disposition != "passed" or has_moved):
            compared = _conversation(report, [counterpart, column], detail, compared=True)
            shown_ids.add(counterpart.attempt.id)
            if has_moved and column.case is cases[0]:  # a link to the case is about this target
                conversations.insert(0, compared)
            else:
                conversations.append(compared)
        elif len(leading) == 1:
            conversations.append(_conversation(report, [column], detail))

    others = []
    left_out = -len(shown_ids)
    for case in cases:
        for side in _SIDES:
            attempts = report.evidence.attempts(case.key, side)
            kept = _other_attempts(attempts, shown_ids, detail.other_attempts)
            left_out += len(attempts) - len(kept)
            if kept:
                others.append(_others(report, [_Column(case, side, attempt) for attempt in kept], detail))

    rerun = Markup()
    if cases[0].disposition != "passed" or cases[0].key in report.moves:
        rerun = code(report.rerun_command(cases[0]), 4000)
    return Replay(
        anchor=case_anchor(cases[0].id),
        headings=_headings(report, cases),
        conversations=conversations,
        others=others,
        remark=_remark(cases, left_out),
        rerun=rerun,
    )


def _others(report: Report, columns: Sequence[_Column], detail: Detail) -> Others:
    """`columns` are of one target and one side."""
    outcomes = Counter(WORDS[column.attempt.disposition] for column in columns)
    counts = ", ".join(f"{number:,} {word}" for word, number in outcomes.items())
    title = joined(DOT, _source(report, columns[0]), f"Other attempts: {counts}")
    return Others(title, [_conversation(report, [column], detail) for column in columns])


def _leading_columns(report: Report, cases: Sequence[CaseResult]) -> list[_Column]:
    """For each target that ran the case, the attempt that best explains its result."""
    by_target = {case.target: case for case in cases}
    columns = []
    for target in report.manifest.plan.targets:
        case = by_target.get(target.name)
        if case is None:
            continue
        if attempts := report.evidence.attempts(case.key):
            attempt = _trial_that_moved(report, case) or case.representative_attempt or attempts[-1]
            columns.append(_Column(case, "head", attempt))
    return columns


def _trial_that_moved(report: Report, case: CaseResult) -> AttemptSummary | None:
    moves = report.moves.get(case.key)
    if not moves or case.disposition != "passed":
        return None
    return moves[0].furthest(report.evidence.trials(case.key).values())


def _counterpart(report: Report, column: _Column) -> _Column | None:
    """The baseline's attempt, unless only another trial of this run went the other way."""
    case = column.case
    before = report.baseline_attempt(case)
    if before and (before.disposition != column.attempt.disposition or not case.failed):
        return _Column(case, "baseline", before)
    if not (before and (case.fallen_check or case.broke_ban)):  # there, the baseline's failure is another one
        for attempt in report.evidence.trials(case.key).values():
            if attempt.graded and attempt.disposition != column.attempt.disposition:
                return _Column(case, "head", attempt)
    if before:
        return _Column(case, "baseline", before)
    return None


def _other_attempts(attempts: Sequence[AttemptSummary], shown_ids: set[str], most: int) -> list[AttemptSummary]:
    """The first `most` that are not shown yet. However little room there is, one attempt of each outcome stays."""
    outcomes = {attempt.disposition for attempt in attempts if attempt.id in shown_ids}
    kept: list[AttemptSummary] = []
    for attempt in attempts:
        if attempt.id in shown_ids:
            continue
        if len(kept) < most or attempt.disposition not in outcomes:
            kept.append(attempt)
            outcomes.add(attempt.disposition)
    return kept


def _remark(cases: Sequence[CaseResult], left_out: int) -> str:
    sentences = []
    if left_out:
        sentences.append(f"{left_out:,} more of its attempts are only in the records.")
    if any(len(case.planned) < case.eval.repeats for case in cases):
        sentences.append("The run ended before its last trial.")
    return " ".join(sentences)


def _headings(report: Report, cases: Sequence[CaseResult]) -> list[str]:
    headings = []
    for case in cases:
        heading = standing(report, case) if case.trials else None
        if case.failed:
            heading = joined(DOT, heading, _whether_it_blocks(case))
        if not heading:
            continue
        if report.has_several_targets:
            heading = f"On {case.target}{DOT}{heading}"
        headings.append(heading)
    return headings


def _whether_it_blocks(case: CaseResult) -> str:
    if not case.blocks:
        return "does not block"
    if case.change == "undecided" and not (case.must_pass or case.eval.critical):
        return "blocks, since it was not shown to be chance"
    return "blocks"


def _conversation(
    report: Report, columns: Sequence[_Column], detail: Detail, *, compared: bool = False
) -> Conversation:
    """The attempts side by side, turn by turn. If `compared`, they are two, and their differences are marked."""
    private = report.manifest.plan.private
    records = [report.read(column.attempt.id) for column in columns]
    attempts = []
    for column, record in zip(columns, records, strict=True):
        attempts.append(attempt_view(record, _source(report, column), detail.characters, private=private))
    if len({attempt.label for attempt in attempts}) < len(attempts):  # two trials of one side
        attempts = [
            attempt._replace(label=f"{attempt.label}{DOT}Trial {column.attempt.trial}")
            for attempt, column in zip(attempts, columns, strict=True)
        ]

    turns_by_attempt = [attempt.turns for attempt in attempts]
    rows = []
    for turns in zip_longest(*turns_by_attempt, fillvalue=_NO_TURN):
        rows.append(_turn_row(turns, compared=compared))
    details = {}  # by their text, since the vars are the same on both sides
    for attempt, record in zip(attempts, records, strict=True):
        if text := code_details(record, detail.characters):
            details[text] = attempt
    return Conversation(attempts, rows, [(attempt, text) for text, attempt in details.items()])


def _source(report: Report, column: _Column) -> str:
    """The attempt's target and side, as far as the run has more than one."""
    comparison = report.decision.comparison
    parts = []
    if report.has_several_targets:
        parts.append(column.case.target)
    if comparison and column.side == "baseline":
        parts.append(f"On {comparison.name}")
    elif comparison:
        parts.append("Now")
    return joined(DOT, *parts)


def _turn_row(turns: Sequence[TurnView], *, compared: bool) -> tuple[str, list[TurnView]]:
    """A message that every attempt got is shown once, above the columns."""
    messages = {turn.message for turn in turns if turn is not _NO_TURN}
    if compared:
        turns = _with_differences(*turns)
    if len(messages) > 1:
        return "", list(turns)
    return messages.pop(), [turn._replace(message="") for turn in turns]


def _with_differences(before: TurnView, now: TurnView) -> tuple[TurnView, TurnView]:
    if not (before.reply and now.reply):  # a conversation that had ended, or that broke off
        return before, now
    old_folds, new_folds = aligned(before.folds, now.folds)
    old_reply, new_reply = mark_differences(before.reply, now.reply)
    return before._replace(reply=old_reply, folds=old_folds), now._replace(reply=new_reply, folds=new_folds)
