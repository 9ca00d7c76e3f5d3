"""What a failed check expected and got, in the words that every output uses."""

from dataclasses import dataclass, replace

from evalgate.base.records import Attempt, CheckResult, Turn
from evalgate.base.text import joined, shared_start
from evalgate.checks.catalog import reads_tools

WITHHELD = "(private)"
_LONGEST_SHARED_START, _LEAD_IN = 80, 30


@dataclass(frozen=True)
class Miss:
    check: str
    expected: str
    got: str
    reason: str | None
    sent: str | None
    turn: int | None  # counted from 1; null if the conversation has only one
    soft: bool
    line: int | None
    before: str | None = None  # what the same check got on the baseline
    of_tools: bool = False


def misses_in(attempt: Attempt, *, private: bool, baseline: Attempt | None = None) -> list[Miss]:
    """Gates first."""
    failed = sorted((check for check in attempt.checks if check.passed is False), key=lambda check: check.soft)
    return [_miss(attempt, check, baseline, private=private) for check in failed]


def from_first_difference(miss: Miss) -> Miss:
    """Two long replies that start alike would look the same once they are cut to fit a line."""
    shared = shared_start(miss.before or "", miss.got)
    if not miss.before or miss.before == miss.got or shared < _LONGEST_SHARED_START:
        return miss
    start = miss.got.rfind(" ", shared - 2 * _LEAD_IN, shared - _LEAD_IN) + 1 or shared - _LEAD_IN
    return replace(miss, before=f"…{miss.before[start:]}", got=f"…{miss.got[start:]}")


def _miss(attempt: Attempt, check: CheckResult, baseline: Attempt | None, *, private: bool) -> Miss:
    turn = attempt.turns[check.turn] if 0 <= check.turn < len(attempt.turns) else None
    early = next(
        (f"the model stopped early: {each.cut_short}" for each in _seen(attempt, check) if each.cut_short), None
    )
    return Miss(
        check=check.name,
        expected=WITHHELD if private else check.expected,
        got=WITHHELD if private else _got(attempt, check),
        reason=check.reason if early == check.reason else joined("; ", check.reason, early),
        sent=None if private or turn is None else turn.message,
        turn=check.turn + 1 if len(attempt.turns) > 1 else None,
        soft=check.soft,
        line=check.line,
        before=None if private or baseline is None else _got_before(baseline, check),
        of_tools=reads_tools(check),
    )


def _seen(attempt: Attempt, check: CheckResult) -> tuple[Turn, ...]:
    return attempt.turns if check.whole_conversation else attempt.turns[check.turn : check.turn + 1]


def _got(attempt: Attempt, check: CheckResult) -> str:
    got = "\n\n".join(each.reply for each in _seen(attempt, check)) if check.actual is None else check.actual
    return got if got.strip() else "(empty)"


def _got_before(baseline: Attempt, check: CheckResult) -> str | None:
    """A simulated user may end on another turn, so the nearest check will do. A private record has none to match."""
    alike = [each for each in baseline.checks if (each.name, each.expected) == (check.name, check.expected)]
    twin = min(alike, key=lambda each: abs(each.turn - check.turn), default=None)
    if twin and twin.actual is None and not any(turn.message for turn in baseline.turns):
        return "(passed)" if twin.passed else None  # another tool's test, which has no conversation
    return _got(baseline, twin) if twin else None
