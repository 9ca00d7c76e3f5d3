"""Says when a target's whole suite runs again."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from evalgate.gate.drift import trials_of_second_look
from evalgate.gate.evidence import CaseKey
from evalgate.gate.samples import MOST_EXTRA_TRIALS
from evalgate.gate.scheduling.run import Pace, RunSoFar
from evalgate.gate.significance import has_fallen
from evalgate.gate.suite_change import FEWEST_TRIALS, MOST_ROUNDS, WORRY, SuiteSample, most_trials_a_case

_LIKELY = math.log(3)  # with this much evidence of a fall, it goes on beyond the usual number of trials
_LEAST_STEP = 10  # trials
_MOST_WHOLE_RUNS = 3  # again, of a tool that cannot run single cases


class Rerun(NamedTuple):
    extra_counts: dict[CaseKey, int]
    share_of_budget: float = 0.5  # the rest is kept for single cases, which a small budget serves better
    is_optional: bool = False  # nothing looks worse; a fall is only not ruled out


def wanted_reruns(run: RunSoFar) -> list[Rerun]:
    reruns = list(_for_watched_figures(run))
    for target, suite in run.suites.items():
        if not (has_fallen(run.plan, suite) or suite.is_mostly_ungraded):
            reruns += _for_passes(run, target, suite)
    return reruns


def is_in_doubt(run: RunSoFar, suite: SuiteSample) -> bool:
    """Whether a fall by a tenth of the baseline's pass rate is not ruled out."""
    before, _ = suite.trials_passed
    return before > 0 and suite.largest_fall(_share_of_suite(run)) > WORRY * before


def _share_of_suite(run: RunSoFar) -> float:
    """Below 1 in a shard."""
    return len(run.samples) / run.plan.case_count


def _for_passes(run: RunSoFar, target: str, suite: SuiteSample) -> Iterator[Rerun]:
    cases = run.cases_of(target)
    if rounds := _rounds_to_confirm(suite, "whole"):
        yield Rerun({key: rounds for key, sample in cases.items() if sample.runs_whole})

    others = [key for key, sample in cases.items() if not sample.runs_whole and run.paces[key] != "whole"]
    if not others:
        return
    pace: Pace = "batch" if any(run.paces[key] == "batch" for key in others) else "single"
    if rounds := _rounds_to_confirm(suite, pace):
        yield Rerun(dict.fromkeys(others, rounds))
    if run.may_be_cleared and run.calls_agent(target) and is_in_doubt(run, suite):
        rounds = _rounds_to_rule_out(suite, pace, round(suite.cases.total() / _share_of_suite(run)))
        if rounds:
            yield Rerun(dict.fromkeys(others, rounds), is_optional=True)


def _rounds_to_rule_out(suite: SuiteSample, pace: Pace, cases: int) -> int:
    """The extra rounds to have next; 0 if it has had all that doubt alone is worth."""
    done = suite.rounds[False]
    repeats = round(sum(sample.repeats * count for sample, count in suite.cases.items()) / suite.cases.total())
    wanted = max(done + math.ceil(_LEAST_STEP / cases), math.ceil(FEWEST_TRIALS / cases) - repeats)
    if pace == "batch" and suite.has_failures:
        wanted = max(wanted, 3 * done, MOST_ROUNDS - repeats)
    wanted = min(wanted, most_trials_a_case(cases) - repeats)
    return wanted if wanted > done else 0


def _rounds_to_confirm(suite: SuiteSample, pace: Pace) -> int:
    """The extra rounds to have next, for a fall that looks likely; 0 if none does, or more would tell nothing."""
    done = suite.rounds.get(pace == "whole")
    if done is None or not (suite.is_compared and suite.has_failures and suite.evidence >= _LIKELY):
        return 0
    if pace == "whole":
        most = _MOST_WHOLE_RUNS
    elif suite.is_live:
        most = MOST_EXTRA_TRIALS
    else:  # with as many trials here as were stored, most of the doubt is the baseline's
        most = min(MOST_EXTRA_TRIALS, max(sample.table.baseline_trials - sample.repeats for sample in suite.cases))
    wanted = min(most, 2 * done + 3 if pace == "batch" else done + 1)
    return wanted if wanted > done else 0


def _for_watched_figures(run: RunSoFar) -> Iterator[Rerun]:
    if not (run.plan.gate.watch and run.decision.comparison):
        return
    in_doubt = [drift for drift in run.decision.comparison.drifts if drift.change == "undecided" and drift.cases]
    trials = trials_of_second_look(run.plan)
    for target in dict.fromkeys(drift.target for drift in in_doubt):
        cases = run.cases_of(target)
        if run.calls_agent(target) and all(run.paces[key] != "whole" for key in cases):
            yield Rerun({key: trials - sample.repeats for key, sample in cases.items()}, share_of_budget=1)
