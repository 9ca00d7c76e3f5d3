"""What opens under a row: the tries that explain it side by side, and then the others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from markupsafe import Markup

from evalgate.base.records import Side
from evalgate.base.text import joined
from evalgate.gate.decision import CaseResult
from evalgate.gate.evidence import Try
from evalgate.report.changes import standing
from evalgate.report.html.differences import marked
from evalgate.report.html.markup import WORDS, code
from evalgate.report.html.tries import TryView, TurnView, try_view
from evalgate.report.links import case_anchor
from evalgate.report.report import Report

_SIDES: tuple[Side, ...] = ("head", "baseline")
_NO_TURN = TurnView("", [], "", "", [])


class Detail(NamedTuple):
    """How much of a case is shown."""

    characters: int  # of each text
    other_tries: int  # on each side, beyond one of each outcome


class Conversation(NamedTuple):
    tries: list[TryView]  # a column each
    turns: list[tuple[str, list[TurnView]]]  # the message, if all got the same, and each try's turn


class Replay(NamedTuple):
    anchor: str
    headings: list[str]
    conversations: list[Conversation]
    others_title: str
    others: list[Conversation]
    remark: str
    rerun: Markup


class _Entry(NamedTuple):
    case: CaseResult
    side: Side
    record: Try


def replay_of(report: Report, cases: Sequence[CaseResult], detail: Detail) -> Replay:
    """`cases` is one case on each of its targets, the weightiest first."""

    def conversation(entries: Sequence[_Entry], *, compared: bool = False) -> Conversation:
        private = report.manifest.private
        records = ((report.read(each.record.id), _whose(report, each)) for each in entries)
        return _aligned([try_view(*each, detail.characters, private=private) for each in records], compared=compared)

    across, pairs = _in_sight(report, cases)
    shown = {each.record.id for entries in (*across, *pairs) for each in entries}
    others = [each for case in cases for side in _SIDES for each in _others(report, case, side, shown, detail)]
    outcomes = Counter(WORDS[each.record.disposition] for each in others)
    left_out = sum(len(report.evidence.tries(case.key, side)) for case in cases for side in _SIDES)
    left_out -= len(shown) + len(others)
    return Replay(
        anchor=case_anchor(cases[0].id),
        headings=[heading for case in cases if (heading := _heading(report, case))],
        conversations=[*map(conversation, across), *(conversation(pair, compared=len(pair) == 2) for pair in pairs)],
        others_title="Other tries: " + ", ".join(f"{number:,} {word}" for word, number in outcomes.items()),
        others=[conversation([each]) for each in others],
        remark=joined(
            " ",
            f"{left_out:,} more of its tries are only in the records." if left_out else None,
            "The run ended before its last trial."
            if any(len(each.planned) < each.eval.repeats for each in cases)
            else None,
        ),
        rerun=Markup() if cases[0].disposition == "passed" else code(report.rerun_command(cases[0]), 4000),
    )


def _in_sight(report: Report, cases: Sequence[CaseResult]) -> tuple[list[list[_Entry]], list[list[_Entry]]]:
    """The targets side by side, if they are several; and each try beside its counterpart, where that tells more."""
    by_target = {case.target: case for case in cases}
    leading = [
        _Entry(case, "head", case.representative_try or tries[-1])
        for target in report.manifest.targets
        if (case := by_target.get(target.name)) and (tries := report.evidence.tries(case.key))
    ]
    pairs = [[*_counterpart(report, each.case), each] for each in leading]
    if len(leading) < 2:
        return [], pairs
    return [leading], [pair for pair in pairs if len(pair) == 2 and pair[1].case.disposition != "passed"]


def _counterpart(report: Report, case: CaseResult) -> Iterator[_Entry]:
    """The baseline's try or, for a flaky case that has none, one that went the other way."""
    if before := report.baseline_try(case):
        yield _Entry(case, "baseline", before)
    elif other := next((each for each in case.planned if each.graded and each.disposition != case.disposition), None):
        yield _Entry(case, "head", other)


def _others(report: Report, case: CaseResult, side: Side, shown: set[str], detail: Detail) -> list[_Entry]:
    """However little room there is, one try of each outcome stays."""
    tries = report.evidence.tries(case.key, side)
    seen = {each.disposition for each in tries if each.id in shown}
    rest = [each for each in tries if each.id not in shown]
    samples = {each.disposition: each.id for each in reversed(rest) if each.disposition not in seen}.values()
    kept = (each for place, each in enumerate(rest) if place < detail.other_tries or each.id in samples)
    return [_Entry(case, side, each) for each in kept]


def _whose(report: Report, entry: _Entry) -> str:
    comparison = report.decision.comparison
    side = None if comparison is None else f"On {comparison.name}" if entry.side == "baseline" else "Now"
    return joined(" · ", entry.case.target if len(report.manifest.targets) > 1 else None, side)


def _heading(report: Report, case: CaseResult) -> str:
    said = standing(report, case) if case.trials else None
    if case.disposition == "behavior_failure":
        in_doubt = case.change == "undecided" and not (case.must_pass or case.eval.critical)
        blocks = "blocks, since it was not shown to be chance" if in_doubt else "blocks"
        said = joined(" · ", said, blocks if report.blocks(case) else "does not block")
    return joined(" · ", f"On {case.target}" if len(report.manifest.targets) > 1 else None, said) if said else ""


def _aligned(tries: list[TryView], *, compared: bool) -> Conversation:
    turns = []
    for across in zip_longest(*(each.turns for each in tries), fillvalue=_NO_TURN):
        messages = {turn.message for turn in across if turn is not _NO_TURN}
        shared = messages.pop() if len(messages) == 1 else ""
        columns = _with_differences(*across) if compared else across
        turns.append((shared, [turn._replace(message="") if shared else turn for turn in columns]))
    return Conversation(tries, turns)


def _with_differences(before: TurnView, now: TurnView) -> tuple[TurnView, TurnView]:
    if not (before.reply and now.reply):
        return before, now
    old, new = list(before.folds), list(now.folds)
    for at, (one, other) in enumerate(zip(before.folds, now.folds, strict=False)):
        names, previews = marked(one[0], other[0]), marked(one[1], other[1])
        old[at], new[at] = (names[0], previews[0], one[2]), (names[1], previews[1], other[2])
    was, is_now = marked(before.reply, now.reply)
    return before._replace(reply=was, folds=old), now._replace(reply=is_now, folds=new)
