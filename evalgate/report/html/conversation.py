"""What opens under a row: the attempts that explain it side by side, and then the others."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from markupsafe import Markup, escape

from evalgate.base.records import Side
from evalgate.base.text import joined, shared_start
from evalgate.gate.decision import CaseResult
from evalgate.gate.evidence import AttemptSummary
from evalgate.report.changes import standing
from evalgate.report.html.attempts import AttemptView, Fold, TurnView, attempt_view
from evalgate.report.html.markup import DOT, WORDS, code
from evalgate.report.links import case_anchor
from evalgate.report.report import Report

_SIDES: tuple[Side, ...] = ("head", "baseline")
_NO_TURN = TurnView(message="", folds=[], reply="", facts="", checks=[])
_WORD = re.compile(r"[0-9A-Za-zÀ-ɏ]+\s*|\S\s*|\s+")  # scripts without spaces go by the character
_MOST_WORDS = 300  # matching is quadratic, so a longer stretch is marked whole


class Detail(NamedTuple):
    """How much of a case is shown."""

    characters: int  # of each text
    other_attempts: int  # on each side, beyond one of each outcome


class Conversation(NamedTuple):
    attempts: list[AttemptView]  # a column each
    turns: list[tuple[str, list[TurnView]]]  # the message, if all got the same, and each attempt's turn


class Replay(NamedTuple):
    anchor: str
    headings: list[str]
    conversations: list[Conversation]
    others_title: str
    others: list[Conversation]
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
        counterpart = _counterpart(report, column.case)
        # Where the targets already stand side by side, only one that did not pass is worth a second look.
        if counterpart and (len(leading) == 1 or column.case.disposition != "passed"):
            conversations.append(_conversation(report, [counterpart, column], detail, compared=True))
            shown_ids.add(counterpart.attempt.id)
        elif len(leading) == 1:
            conversations.append(_conversation(report, [column], detail))

    others = []
    attempt_count = 0
    for case in cases:
        for side in _SIDES:
            attempts = report.evidence.attempts(case.key, side)
            attempt_count += len(attempts)
            for attempt in _other_attempts(attempts, shown_ids, detail.other_attempts):
                others.append(_Column(case, side, attempt))
    outcomes = Counter(WORDS[column.attempt.disposition] for column in others)

    rerun = Markup()
    if cases[0].disposition != "passed":
        rerun = code(report.rerun_command(cases[0]), 4000)
    return Replay(
        anchor=case_anchor(cases[0].id),
        headings=_headings(report, cases),
        conversations=conversations,
        others_title="Other attempts: " + ", ".join(f"{number:,} {word}" for word, number in outcomes.items()),
        others=[_conversation(report, [column], detail) for column in others],
        remark=_remark(cases, left_out=attempt_count - len(shown_ids) - len(others)),
        rerun=rerun,
    )


def _leading_columns(report: Report, cases: Sequence[CaseResult]) -> list[_Column]:
    """For each target that ran the case, the attempt that best explains its result."""
    by_target = {case.target: case for case in cases}
    columns = []
    for target in report.manifest.plan.targets:
        case = by_target.get(target.name)
        if case is None:
            continue
        if attempts := report.evidence.attempts(case.key):
            columns.append(_Column(case, "head", case.representative_attempt or attempts[-1]))
    return columns


def _counterpart(report: Report, case: CaseResult) -> _Column | None:
    """The baseline's attempt or, for a flaky case that has none, one that went the other way."""
    if before := report.baseline_attempt(case):
        return _Column(case, "baseline", before)
    for attempt in case.planned:
        if attempt.graded and attempt.disposition != case.disposition:
            return _Column(case, "head", attempt)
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
    attempts = []
    for column in columns:
        record = report.read(column.attempt.id)
        attempts.append(attempt_view(record, _source(report, column), detail.characters, private=private))

    turns_by_attempt = [attempt.turns for attempt in attempts]
    rows = []
    for turns in zip_longest(*turns_by_attempt, fillvalue=_NO_TURN):
        rows.append(_turn_row(turns, compared=compared))
    return Conversation(attempts, rows)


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
    if not (before.reply and now.reply):
        return before, now
    old_folds = list(before.folds)
    new_folds = list(now.folds)
    for index, (old, new) in enumerate(zip(before.folds, now.folds, strict=False)):
        old_title, new_title = mark_differences(old.title, new.title)
        old_preview, new_preview = mark_differences(old.preview, new.preview)
        old_folds[index] = Fold(old_title, old_preview, old.content)
        new_folds[index] = Fold(new_title, new_preview, new.content)
    old_reply, new_reply = mark_differences(before.reply, now.reply)
    return before._replace(reply=old_reply, folds=old_folds), now._replace(reply=new_reply, folds=new_folds)


def mark_differences(before: str, now: str) -> tuple[Markup, Markup]:
    """Both texts, with <del> around the words that only `before` has and <ins> around those that only `now` has."""
    old = _WORD.findall(before)
    new = _WORD.findall(now)
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    old_middle = old[start : len(old) - end]
    new_middle = new[start : len(new) - end]

    old_shared = [(0, start)]
    new_shared = [(0, start)]
    if max(len(old_middle), len(new_middle)) <= _MOST_WORDS:
        for block in SequenceMatcher(None, old_middle, new_middle).get_matching_blocks()[:-1]:
            old_shared.append((start + block.a, block.size))
            new_shared.append((start + block.b, block.size))
    old_shared.append((len(old) - end, end))
    new_shared.append((len(new) - end, end))
    return _wrap_unshared(old, "del", old_shared), _wrap_unshared(new, "ins", new_shared)


def _wrap_unshared(words: list[str], tag: str, shared: list[tuple[int, int]]) -> Markup:
    """`shared` has the start and length of each stretch that stays unmarked."""
    parts = []
    done = 0
    for start, length in shared:
        if changed := "".join(words[done:start]):
            text = changed.rstrip()
            trailing_space = changed[len(text) :]
            parts.append(Markup(f"<{tag}>{escape(text)}</{tag}>{escape(trailing_space)}"))
        done = start + length
        parts.append(escape("".join(words[start:done])))
    return Markup().join(parts)
