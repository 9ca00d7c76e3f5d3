"""What a failed check expected and got, in the words that every output uses."""

import re
from dataclasses import dataclass, replace

from evalgate.base.records import Attempt, CheckResult, Turn
from evalgate.base.text import joined, shared_start
from evalgate.checks.catalog import reads_tools

WITHHELD = "(private)"
_LONGEST_START, _LEAD_IN = 80, 30
_QUOTED = re.compile(r'"([^"]+)"')
_VALUES_HIDDEN = "only the report shows the values of arguments"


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
    is_ban: bool = False
    is_exact: bool = False  # it asks for the very text
    of_tools: bool = False
    opaque: bool = False  # its texts would be the same for any failure of its check

    @property
    def place(self) -> tuple[object, ...]:
        """Tells a case's checks apart."""
        return self.check, self.expected, self.turn, self.line


def misses_in(attempt: Attempt, *, private: bool, baseline: Attempt | None = None) -> list[Miss]:
    return [_miss(attempt, check, baseline, private=private) for check in attempt.checks if check.passed is False]


def in_short(miss: Miss) -> Miss:
    """For a line that shows only the start of each text: long ones start near what matters."""
    before, at = miss.before or "", _point_of_interest(miss)
    if at >= _LONGEST_START:
        miss = replace(miss, got=_from_near(miss.got, at), before=miss.before and _from_near(before, at))
    if miss.is_exact:  # where a line break can be the whole difference
        expected, got = (text.strip().replace("\n", "↵") for text in (miss.expected, miss.got))
        return replace(miss, expected=expected, got=got, before=miss.before and miss.before.strip().replace("\n", "↵"))
    return miss


def _point_of_interest(miss: Miss) -> int:
    """Where a text that the check quotes stands, or else where the two answers part."""
    before = miss.before or ""
    places = (text.lower().find(each.lower()) for text in (miss.got, before) for each in _QUOTED.findall(miss.expected))
    return next((at for at in places if at >= 0), 0 if before == miss.got else shared_start(before, miss.got))


def _from_near(text: str, at: int) -> str:
    if len(text) <= max(at - _LEAD_IN, _LONGEST_START):
        return text
    return "…" + text[text.rfind(" ", at - 2 * _LEAD_IN, at - _LEAD_IN) + 1 or at - _LEAD_IN :]


def _miss(attempt: Attempt, check: CheckResult, baseline: Attempt | None, *, private: bool) -> Miss:
    turn = attempt.turns[check.turn] if 0 <= check.turn < len(attempt.turns) else None
    early = next(
        (f"the model stopped early: {each.cut_short}" for each in _seen(attempt, check) if each.cut_short), None
    )
    # The first release stored `not` only in the sentence.
    is_ban = check.expected.startswith("not ") if check.negated is None else check.negated
    of_arguments = isinstance(check.expected_arguments, str)
    reason = _VALUES_HIDDEN if of_arguments else check.reason
    return Miss(
        check=check.name,
        expected=WITHHELD if private else check.expected,
        got=WITHHELD if private else _got(attempt, check),
        reason=reason if early == reason else joined("; ", reason, early),
        sent=None if private or turn is None else turn.message,
        turn=check.turn + 1 if len(attempt.turns) > 1 else None,
        soft=check.soft,
        line=check.line,
        before=None if private or baseline is None else _got_before(baseline, check, turn),
        is_ban=is_ban,
        is_exact=check.kind == "equals" and not is_ban,
        of_tools=reads_tools(check),
        opaque=private or of_arguments,
    )


def _seen(attempt: Attempt, check: CheckResult) -> tuple[Turn, ...]:
    return attempt.turns if check.whole_conversation else attempt.turns[check.turn : check.turn + 1]


def _got(attempt: Attempt, check: CheckResult) -> str:
    got = "\n\n".join(each.reply for each in _seen(attempt, check)) if check.actual is None else check.actual
    return got if got.strip() else "(empty)"


def _got_before(baseline: Attempt, check: CheckResult, turn: Turn | None) -> str | None:
    """Only an answer to the same message, which an eval that branches may have sent on another turn, or never."""
    alike = [each for each in baseline.checks if (each.name, each.expected) == (check.name, check.expected)]
    if turn and not check.whole_conversation:
        alike = [each for each in alike if [seen.message for seen in _seen(baseline, each)] == [turn.message]]
    twin = min(alike, key=lambda each: abs(each.turn - check.turn), default=None)
    if twin and twin.actual is None and not any(turn.message for turn in baseline.turns):
        return "(passed)" if twin.passed else None  # another tool's test, which has no conversation
    return _got(baseline, twin) if twin else None
