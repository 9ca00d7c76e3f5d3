"""Whether a case that ran without the rest of its suite says anything about that case in the suite."""

from collections import defaultdict
from collections.abc import Iterable

from evalgate.base.outcome import Outcome

Key = tuple[str | None, str]  # the URL under test, and the case's name
Failed = set[str]  # the ids of the checks that one graded trial failed


class Verdicts:
    """A check may fail only after another test has run, or pass only then. Flakiness shows in both settings."""

    def __init__(self) -> None:
        self._in_suite: dict[Key, list[Failed]] = defaultdict(list)
        self._alone: dict[Key, list[Failed]] = defaultdict(list)

    def add_in_suite(self, key: Key, outcome: Outcome) -> None:
        self._in_suite[key] += _graded([outcome])

    def add_alone(self, key: Key, outcomes: Iterable[Outcome]) -> None:
        self._alone[key] += _graded(outcomes)

    def count_in_suite(self, key: Key) -> int:
        return len(self._in_suite[key])

    def agree(self, key: Key) -> bool:
        """Whether each of the case's checks has had some verdict in both settings."""
        alone, in_suite = self._alone[key], self._in_suite[key]
        if not (alone and in_suite):
            return not any(alone)  # on a baseline, a failure for want of the suite would excuse one here
        for check in set().union(*alone, *in_suite):
            verdicts_alone = {check in failed for failed in alone}
            if verdicts_alone.isdisjoint(check in failed for failed in in_suite):
                return False
        return True


def _graded(outcomes: Iterable[Outcome]) -> list[Failed]:
    trials = []
    for outcome in outcomes:
        failed = {check.id for check in outcome.checks if check.passed is False and not check.soft}
        if failed or not outcome.fault:
            trials.append(failed)
    return trials
