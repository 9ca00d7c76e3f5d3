"""What each check of an eval in Python gives back."""

from collections.abc import Callable
from typing import Any, Self

from evalgate.base.records import CheckResult
from evalgate.checks.assertion import bounds_in_words, check_bounds, within
from evalgate.checks.check import Scale

Regrade = Callable[[dict[str, Any]], CheckResult]  # grades the check with these modifiers added


class Handle:
    """One recorded check. Checks never raise; each is a gate until `soft()` is called."""

    def __init__(
        self, results: list[CheckResult], result: CheckResult, scale: Scale | None, regrade: Regrade | None = None
    ) -> None:
        self._results = results
        self._index = len(results)
        self._expected = result.expected
        self._scale = scale
        self._regrade = regrade
        self._least: float | None = None
        self._most: float | None = None
        results.append(result)

    @property
    def passed(self) -> bool:
        return bool(self._results[self._index].passed)

    @property
    def score(self) -> float | None:
        return self._results[self._index].score

    def gate(self) -> Self:
        return self._change(soft=False)

    def soft(self) -> Self:
        """Report a miss, but fail the gate only under `strict`."""
        return self._change(soft=True)

    def at_least(self, score: float) -> Self:
        """As in YAML, it bounds the count of calls or matches, or else the score: 1 or 0 where a check has no other."""
        self._least = score
        return self._apply_bounds()

    def at_most(self, score: float) -> Self:
        self._most = score
        return self._apply_bounds()

    def _apply_bounds(self) -> Self:
        least = self._least
        most = self._most
        if self._regrade and self._scale == "count":
            counted = self._regrade({"at_least": least, "at_most": most})
            return self._change(**counted.model_dump(include={"passed", "score", "expected", "reason", "banned_tools"}))
        passed = None if self.score is None else within(self.score, least, most)
        if passed and self._regrade and not within(1, least, most):  # a ban, which a near miss must not pass
            passed = self._regrade({"negate": True}).passed
        expected = f"{self._expected} ({', '.join(bounds_in_words(least, most))})"
        return self._change(passed=passed, expected=expected, lower_is_better=least is None)

    def _mistake_in_bounds(self) -> str | None:
        """What is wrong with the bounds, after the line's number. Asked at the eval's end: `soft()` may follow."""
        result = self._results[self._index]
        try:
            check_bounds(result.name, self._scale, self._least, self._most, soft=result.soft, soft_syntax=".soft()")
        except ValueError as error:
            return f"{result.line}: {error}"
        return None

    def _change(self, **fields: object) -> Self:
        self._results[self._index] = self._results[self._index].model_copy(update=fields)
        return self
