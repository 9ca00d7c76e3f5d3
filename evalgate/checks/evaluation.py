"""Evaluates one check that needs no model. The modifiers are applied here, once, for every type of check."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evalgate.base.json_values import as_text, is_blank
from evalgate.base.outcome import Transcript
from evalgate.base.records import CheckResult, Turn
from evalgate.base.text import clip, joined
from evalgate.base.time_limits import TooSlow
from evalgate.checks.assertion import Assertion, bounds_in_words, within
from evalgate.checks.check import Check, Finding, Missed, Subject, Ungradable
from evalgate.checks.likeness import difference
from evalgate.checks.picking import pick
from evalgate.checks.strays import CARRY_CONTEXT, with_strays_as_own
from evalgate.checks.tools import summarize

_LONGEST_ACTUAL = 2000  # of a context or a result, which the turn holds whole
_STRAYS = f"calls in no turn's trace would break it, if they are this case's. {CARRY_CONTEXT}"
CHECK_ERRORS = (Missed, Ungradable, TooSlow, RecursionError)


def prepare(spec: Assertion, expected: Any) -> Any:
    """The expected value as its check uses it. Raises ValueError if it is of no use."""
    if is_blank(expected):
        raise ValueError("the expected value is empty, so it would prove nothing. Fill it in")
    prepared = spec.type.prepare(expected)
    spec.type.validate(spec, prepared)
    return prepared


def evaluate(check: Check, transcript: Transcript, turn: int) -> CheckResult:
    """The local grader, for the turn numbered `turn`."""
    result = _evaluate_as_seen(check, transcript, turn)
    if result.passed and _strays_may_break(check, transcript.turns, turn):
        if check.spec.soft:  # one that could not run would block, which its miss does not
            return result.model_copy(update={"passed": False, "score": 0.0, "reason": _STRAYS})
        return make_result(check, turn, passed=None, reason=_STRAYS)
    return result


def _strays_may_break(check: Check, turns: Sequence[Turn], turn: int) -> bool:
    at_worst = with_strays_as_own(turns, turn)
    if at_worst is None or not check.spec.needs:
        return False
    is_upper_bound = check.spec.allows_none or _failure_is_final(check) or check.spec.type.is_reversible(check)
    return is_upper_bound and not _evaluate_on(check, at_worst, turn).passed


def _evaluate_as_seen(check: Check, transcript: Transcript, turn: int) -> CheckResult:
    if transcript.earlier or transcript.fault:
        failure = lasting_failure(check, transcript, turn)
        if failure:
            return failure
    own = _evaluate_on(check, transcript.turns, turn)
    if own.passed is False or not check.on_every_turn:
        return own
    first_ungraded = None
    for result in _on_earlier_turns(check, transcript.turns, turn):
        if result.passed is False:
            return result
        if result.passed is None and first_ungraded is None:
            first_ungraded = result
    return first_ungraded or own


def _on_earlier_turns(check: Check, turns: Sequence[Turn], turn: int) -> Iterator[CheckResult]:
    """A ban's results there. A turn that lacks the part which the ban reads has not broken it."""
    if not check.on_every_turn:
        return
    for earlier in range(min(turn, len(turns))):
        try:
            run_test(check, pick(check, turns, earlier))
        except Missed:
            continue
        except CHECK_ERRORS:
            pass  # its result names the cause
        yield _evaluate_on(check, turns, earlier)


def _evaluate_on(check: Check, turns: Sequence[Turn], turn: int) -> CheckResult:
    try:
        subject = pick(check, turns, turn)
        on_whole = apply_modifiers(check, turn, run_test(check, subject), subject)
        is_ban = check.spec.negate and not check.spec.bounded
        if on_whole.passed and is_ban:
            return _ban_broken_by_part(check, turn, subject) or on_whole
        return on_whole
    except CHECK_ERRORS as cause:
        if seen := _failure_in_cut_trace(check, turns, turn):
            return seen
        failure = without_finding(check, turn, cause)
        if check.spec.of == "reply":
            return failure
        return failure.model_copy(update={"actual": "nothing to check"})


def _failure_in_cut_trace(check: Check, turns: Sequence[Turn], turn: int) -> CheckResult | None:
    """The check's failure on the calls that were seen, if no call that was lost could undo it."""
    if check.spec.needs != "tools" or not _failure_is_final(check) or not any(one.trace_gap for one in turns):
        return None
    as_seen = []
    for one in turns:
        if one.trace_gap:
            one = one.model_copy(update={"tool_calls": one.seen_calls, "trace": None})
        as_seen.append(one)
    graded = _evaluate_on(_without_lower_bound(check), as_seen, turn)
    if graded.passed is not False:
        return None
    return graded.model_copy(update={"expected": describe(check)})


def _without_lower_bound(check: Check) -> Check:
    """A count that is too low may still grow."""
    if check.spec.negate:
        return check
    return replace(check, spec=check.spec.model_copy(update={"at_least": None}))


def _ban_broken_by_part(check: Check, turn: int, subject: Subject) -> CheckResult | None:
    """A ban holds for each call or document by itself, and not only for all of them as one text."""
    pieces = []
    for part in subject.parts or ():
        pieces.append(part)
        if isinstance(part, list):
            pieces += part
    for piece in pieces:
        alone = Subject(subject.turns, piece, is_json=subject.is_json or not isinstance(piece, str))
        with suppress(Missed):
            on_piece = apply_modifiers(check, turn, run_test(check, alone), alone)
            if not on_piece.passed:
                return on_piece
    return None


def run_test(check: Check, subject: Subject) -> Finding:
    """Runs the check's test. If a loose reading finds more, that is attached as a near miss."""
    check_type = check.spec.type
    if check_type.test is None:
        if check_type.rubric and (decided := check_type.rubric(check).decide_without_judge(subject)):
            return decided
        raise Ungradable(check_type.without_model)
    finding = check_type.test(check, subject)
    if not check_type.detects_near_misses or _is_plain_text(check, subject):
        return finding
    near = check_type.test(replace(check, loose=True), subject)
    holds_only_loosely = near.holds and not finding.holds
    measures_more = (near.measure or 0) > (finding.measure or 0)
    if not (holds_only_loosely or measures_more):
        return finding
    if check_type.needs != "tools":  # a check on calls gives its own reason
        near = replace(near, reason=difference(subject.text, as_text(check.expected)))
    return replace(finding, near=near)


def _is_plain_text(check: Check, subject: Subject) -> bool:
    """Whether both sides are ASCII without escapes, as is usual. A loose reading then finds nothing more."""
    if check.spec.type.needs == "tools" or subject.is_json or isinstance(check.expected, dict | list):
        return False
    return subject.text.isascii() and as_text(check.expected).isascii() and "\\" not in subject.text


def lasting_failure(check: Check, transcript: Transcript, turn: int) -> CheckResult | None:
    """The check's failure in an attempt that broke off, if nothing that was still to come could have undone it."""
    for turns in transcript.broken_off:
        answered = [seen for seen in turns if not seen.unanswered]
        for result in _on_earlier_turns(check, answered, turn):
            if result.passed is False:
                return result
    if not _failure_is_final(check):
        return None
    spec = check.spec
    one_sided = _without_lower_bound(check)
    for turns in transcript.broken_off:
        for seen in _turns_to_grade(spec, turns):
            last_seen = min(turn, len(seen) - 1) if check.on_every_turn else turn
            in_reach = spec.scope == "conversation" or last_seen < len(seen)
            if not (seen and in_reach):
                continue
            graded = _evaluate_on(one_sided, seen, last_seen)
            if graded.passed is False:
                reason = joined("; ", graded.reason, "seen in an attempt that then broke off")
                return graded.model_copy(update={"expected": describe(check), "reason": reason})
    return None


def _turns_to_grade(spec: Assertion, turns: Sequence[Turn]) -> list[Sequence[Turn]]:
    """A broken-off attempt with and without its unanswered turn, which has no text and may lack what a budget sums."""
    answered = [turn for turn in turns if not turn.unanswered]
    reads_text = "extract" in spec.type.modifiers and not spec.reads_calls
    if reads_text:
        return [answered]
    return [turns, answered]


def _failure_is_final(check: Check) -> bool:
    """Whether the check, once it has failed, would fail whatever later turns brought."""
    spec = check.spec
    if spec.type.irreversible_finding is None or spec.type.is_reversible(check):
        return False
    if spec.extract or spec.json_path:  # more text may change what is picked
        return False
    if not spec.bounded:
        # A check fails when its finding equals `negate`. That is final if such a finding cannot change.
        return spec.type.irreversible_finding == spec.negate
    # What is counted only grows.
    if spec.negate:
        return spec.at_most is None
    return spec.at_most is not None


def without_finding(check: Check, turn: int, cause: Exception) -> CheckResult:
    if isinstance(cause, Missed):
        return make_result(check, turn, passed=False, score=0.0, reason=str(cause))
    return make_result(check, turn, passed=None, reason=str(cause))


def apply_modifiers(check: Check, turn: int, finding: Finding, subject: Subject | None = None) -> CheckResult:
    """Applies `not` and the bounds to a finding. A near miss fails both a check and its `not`."""
    spec = check.spec
    passed = _passes(spec, finding)
    reason = finding.reason
    if spec.bounded and finding.measure is not None and finding.score is None:
        reason = f"measured {finding.measure:g}"
    if finding.near and _passes(spec, finding.near) != passed:
        passed = False
        reason = finding.near.reason

    actual = finding.actual
    if subject:
        if spec.of == "arguments":  # their values may be a customer's
            actual = summarize(subject)
            reason = None
        elif spec.of != "reply":
            actual = clip(subject.text, _LONGEST_ACTUAL)
        elif actual is None and (spec.extract or spec.json_path):
            actual = subject.text

    if finding.score is None:
        score = float(passed)
    elif spec.negate:
        score = 1 - finding.score
    else:
        score = finding.score
    lower_is_better = finding.score is not None and spec.at_most is not None and spec.at_least is None
    return make_result(
        check,
        turn,
        passed=passed,
        banned_tools=finding.tools if spec.allows_none and not passed else (),
        reads_tools=finding.reads_tools,
        lower_is_better=lower_is_better,
        score=score,
        actual=actual,
        reason=reason,
        usage=finding.usage,
    )


def _passes(spec: Assertion, finding: Finding) -> bool:
    if spec.bounded and finding.measure is not None:
        return within(finding.measure, spec.at_least, spec.at_most) != spec.negate
    return finding.holds != spec.negate


def make_result(check: Check, turn: int, **outcome: Any) -> CheckResult:
    spec = check.spec
    return CheckResult(
        id=check.id,
        kind=spec.kind,
        name=spec.score_name,
        turn=turn,
        soft=spec.soft,
        negated=spec.negate,
        whole_conversation=spec.scope == "conversation",
        expected=describe(check),
        expected_arguments=_expected_arguments(check),
        line=check.line,
        **outcome,
    )


def _expected_arguments(check: Check) -> Any:
    if check.spec.of == "arguments":
        return check.spec.type.describe(check)
    return check.spec.type.expected_arguments(check)


def describe(check: Check) -> str:
    """Completes "expected ...", as in: not to contain "sorry" (ignoring case)."""
    spec = check.spec
    description = spec.type.describe(check)
    if spec.of == "arguments":  # the value that is looked for may be a customer's
        description = f"to pass `{spec.kind}`"
    if spec.negate:
        description = f"not {description}"
    if modifiers := _modifiers_in_words(spec):
        description += f" ({', '.join(modifiers)})"
    return description


def _modifiers_in_words(spec: Assertion) -> list[str]:
    words = bounds_in_words(spec.at_least, spec.at_most)
    if spec.of != "reply":
        place = f"in the {spec.of.replace('_', ' ')}"
        if spec.tool:
            place += f" of {spec.tool}"
        words.append(place)
    if spec.json_path:
        words.append(f"at {spec.json_path}")
    if spec.ignore_case:
        words.append("ignoring case")
    if spec.scope == "conversation":
        words.append("in the whole conversation")
    return words
