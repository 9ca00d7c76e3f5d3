"""What a failed check expected and got, in the words that every output uses."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from evalgate.base.frozen import frozen
from evalgate.base.records import Attempt, CheckResult, ExternalTest, ToolCall, Turn
from evalgate.base.text import clip, joined, shared_start
from evalgate.checks.catalog import CHECK_TYPES, reads_tools
from evalgate.report.arguments import Difference, wrong_arguments

WITHHELD = "(private)"
_LONGEST_START = 80  # of a text, that every output has room for
_LEAD_IN = 30  # the characters that are kept before what matters
_MOST_NAMED = 20
_QUOTED = re.compile(r'"([^"]+)"')
_VALUES_HIDDEN = "only the report shows the values of arguments"


@frozen
class Miss:
    check_id: str
    check: str  # its name
    expected: str
    got: str
    reason: str | None
    sent: str | None
    variables: str | None  # of a promptfoo test, whose message may start as all the others do
    turn: int | None  # counted from 1; None if the conversation has only one
    soft: bool
    line: int | None
    before: str | None  # what the same check got on the baseline
    passed_before: bool | None  # None if the baseline has no result of it
    arguments: list[Difference]  # those of a tool call that are not as expected
    is_ban: bool
    is_exact: bool  # it asks for the very text
    of_tools: bool
    opaque: bool  # its texts would be the same for any failure of its check

    @property
    def label(self) -> str:
        """Tells it from the case's other checks of that name. In a private run, it has no word of what it asks."""
        if self.line:
            return f"{self.check} (line {self.line})"
        if not (self.sent or self.opaque):  # an external suite's assertions all have their tool's name
            return self.expected or self.check
        return self.check


def misses_in(attempt: Attempt, *, private: bool, baseline: Attempt | None = None) -> list[Miss]:
    misses = [_miss(attempt, check, baseline) for check in attempt.checks if check.passed is False]
    if private:
        return [replace(miss, expected=WITHHELD, got=WITHHELD, sent=None, before=None, opaque=True) for miss in misses]
    return misses


def _miss(attempt: Attempt, check: CheckResult, baseline: Attempt | None) -> Miss:
    sent = _with_file_names(attempt, check)
    turn_number = check.turn + 1 if len(attempt.turns) > 1 else None
    before = twin = None
    if baseline:
        before = _got_on_baseline(baseline, attempt, check)
        twin = _twin(baseline, attempt, check)
    compares_whole = check.kind in CHECK_TYPES and CHECK_TYPES[check.kind].compares_whole
    return Miss(
        check_id=check.id,
        check=check.name,
        expected=check.expected,
        got=_got(attempt, check),
        reason=_reason(attempt, check),
        sent=sent,
        variables=attempt.test.variables if attempt.test else None,
        turn=turn_number,
        soft=check.soft,
        line=check.line,
        before=before,
        passed_before=twin.passed if twin else None,
        arguments=wrong_arguments(check, calls_seen(attempt, check)),
        is_ban=bool(check.negated),
        is_exact=compares_whole and not check.negated,
        of_tools=reads_tools(check),
        opaque=_reads_arguments(check),
    )


def _reads_arguments(check: CheckResult) -> bool:
    """Whether it has `of: arguments`."""
    return isinstance(check.expected_arguments, str)


def _reason(attempt: Attempt, check: CheckResult) -> str | None:
    reason = _VALUES_HIDDEN if _reads_arguments(check) else check.reason
    for turn in _turns_seen(attempt, check):
        if turn.cut_short:
            stopped_early = f"the model stopped early: {turn.cut_short}"
            if reason == stopped_early:
                return reason
            return joined("; ", reason, stopped_early)
    return reason


def _message_of(attempt: Attempt, check: CheckResult) -> str | None:
    """What was sent on the check's turn; None if the attempt has no such turn."""
    if 0 <= check.turn < len(attempt.turns):
        return attempt.turns[check.turn].message
    return None


def _with_file_names(attempt: Attempt, check: CheckResult) -> str | None:
    """The check's message. Its files stand first, since many cases may share the text."""
    message = _message_of(attempt, check)
    if message is None:
        return None
    return joined(" ", *(f"[{file.name}]" for file in attempt.turns[check.turn].files), message)


def _turns_seen(attempt: Attempt, check: CheckResult) -> tuple[Turn, ...]:
    if check.whole_conversation:
        return attempt.turns
    return attempt.turns[check.turn : check.turn + 1]


def calls_seen(attempt: Attempt, check: CheckResult) -> list[ToolCall]:
    return [call for turn in _turns_seen(attempt, check) for call in turn.seen_calls]


def place_of(test: ExternalTest | None) -> str | None:
    if test is None or test.file is None:
        return None
    return f"{test.file}:{test.line}"


def traceback_of(attempt: Attempt) -> str | None:
    if attempt.test:
        return attempt.test.traceback
    return attempt.fault.traceback if attempt.fault else None


def also_failed(misses: Sequence[Miss]) -> str:
    """Such as "also failed: contains (line 9), max_tokens (line 11)"; empty for none."""
    if not misses:
        return ""
    names = ", ".join(clip(miss.label, 60) for miss in misses[:_MOST_NAMED])
    if len(misses) > _MOST_NAMED:
        names += f" and {len(misses) - _MOST_NAMED:,} more"
    return f"also failed: {names}"


def _replies(turns: Iterable[Turn]) -> str:
    return "\n\n".join(turn.reply for turn in turns)


def _got(attempt: Attempt, check: CheckResult) -> str:
    if check.actual is None:
        return _or_empty(_replies(_turns_seen(attempt, check)))
    return _or_empty(check.actual)


def _or_empty(text: str) -> str:
    return text if text.strip() else "(empty)"


def _got_on_baseline(baseline: Attempt, attempt: Attempt, check: CheckResult) -> str | None:
    """Only an answer to the same message, which an eval that branches may have sent on another turn, or never."""
    twin = _twin(baseline, attempt, check)
    if twin and (twin.actual is not None or _has_conversation(baseline)):
        return _got(baseline, twin)
    if twin and twin.passed and not _has_conversation(attempt):  # an external suite's test
        return "(passed)"

    # A reply is the same whichever check reads it, so it needs no twin.
    reads_whole_reply = check.actual is None or check.actual == _replies(_turns_seen(attempt, check))
    if reads_whole_reply and _has_conversation(baseline):
        return _baseline_reply(baseline, attempt, check)
    return None


def _has_conversation(attempt: Attempt) -> bool:
    """Neither an external suite's test nor a private run stores one."""
    return any(turn.message for turn in attempt.turns)


def _twin(baseline: Attempt, attempt: Attempt, check: CheckResult) -> CheckResult | None:
    """The baseline's result of the same check, unless it was of the answer to another message."""
    message = _message_of(attempt, check)
    for twin in baseline.checks:
        if twin.id != check.id:
            continue
        if check.whole_conversation or message is None or _message_of(baseline, twin) == message:
            return twin
    return None


def _baseline_reply(baseline: Attempt, attempt: Attempt, check: CheckResult) -> str | None:
    """Its reply to the check's message, on the nearest turn; or all its replies, if the check reads all."""
    if check.whole_conversation:
        if any(turn.unanswered for turn in baseline.turns):
            return None
        return _or_empty(_replies(baseline.turns))

    message = _message_of(attempt, check)
    indexes = [index for index, turn in enumerate(baseline.turns) if turn.message == message and not turn.unanswered]
    if not indexes:
        return None
    nearest = min(indexes, key=lambda index: abs(index - check.turn))
    return _or_empty(baseline.turns[nearest].reply)


def in_short(miss: Miss) -> Miss:
    """For a line that shows only the start of each text: long ones start near what matters."""
    expected = miss.expected
    got = miss.got
    before = miss.before
    position = _point_of_interest(miss)
    if position >= _LONGEST_START:
        got = _starting_near(got, position)
        if before:
            before = _starting_near(before, position)
    if miss.is_exact:  # where a line break can be the whole difference
        expected = _with_visible_breaks(expected)
        got = _with_visible_breaks(got)
        if before:
            before = _with_visible_breaks(before)
    return replace(miss, expected=expected, got=got, before=before)


def _with_visible_breaks(text: str) -> str:
    return text.strip().replace("\n", "↵")


def _point_of_interest(miss: Miss) -> int:
    """Where a text that the check quotes stands, or else where the two answers part."""
    before = miss.before or ""
    for answer in (miss.got, before):
        for quoted in _QUOTED.findall(miss.expected):
            position = answer.lower().find(quoted.lower())
            if position >= 0:
                return position
    if before == miss.got:
        return 0
    return shared_start(before, miss.got)


def _starting_near(text: str, position: int) -> str:
    """The text from a little before `position`, and from the start of a word if one is near."""
    start = position - _LEAD_IN
    if len(text) <= max(start, _LONGEST_START):
        return text
    space = text.rfind(" ", start - _LEAD_IN, start)
    if space >= 0:
        start = space + 1
    return "…" + text[start:]
