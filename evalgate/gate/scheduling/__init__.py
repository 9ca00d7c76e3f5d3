"""Says which trials a comparison still needs: a live baseline's, and extra ones where there is doubt.

The numbers in this package decide only where trials are spent. None has a bearing on what is confirmed.
"""

import math
from collections.abc import Mapping

from evalgate.base.manifest import Manifest
from evalgate.gate.basis import CHECKED_TRIALS, basis_of, cases_to_check
from evalgate.gate.evidence import PASS, CaseKey, Evidence
from evalgate.gate.scheduling import follow_ups, owed, reruns
from evalgate.gate.scheduling.budget import Budget
from evalgate.gate.scheduling.run import Pace, RunSoFar, Wanted

__all__ = ["Pace", "Wanted", "wanted_trials"]


def wanted_trials(
    manifest: Manifest, evidence: Evidence, paces: Mapping[CaseKey, Pace], spare: float = math.inf
) -> list[Wanted]:
    """The next round for the cases in `paces`; empty once there is nothing more to learn or to spend.

    It never asks for a trial that has a record, graded or not, and every reason to ask has a limit, so it ends.
    `spare` is about how many trials the run's caps still allow. Mere doubt never drives a run into one of those.
    """
    if not paces:
        return []
    # These come first, since they may show that another baseline must decide.
    if to_check := cases_to_check(manifest, evidence, paces):
        budget = Budget(RunSoFar(manifest, evidence, paces), spare)
        budget.grant({key: CHECKED_TRIALS - sample.repeats for key, sample in to_check.items()})
        if wanted := owed.granted_trials(budget):
            return wanted

    basis = basis_of(manifest, evidence)
    run = RunSoFar(basis.manifest, basis.evidence, paces)
    budget = Budget(run, spare)
    if wanted := owed.unfinished_trials(run) or owed.attempts_of_lost_cases(budget) or owed.search_for_bans(budget):
        return wanted
    follow_ups.follow_new_cases(budget)
    if not budget.granted:
        _follow_doubts(budget)
    if not budget.granted:
        follow_ups.follow_improvements(budget)
    return owed.granted_trials(budget) or owed.last_comparison(run)


def _follow_doubts(budget: Budget) -> None:
    """A run that is red already spends trials only on the cases that its comment names."""
    run = budget.run
    suites_again = reruns.wanted_reruns(run)
    suspected = follow_ups.suspected_regressions(run)
    named = follow_ups.cases_to_name(run)
    if (suites_again or not named.issuperset(suspected)) and run.is_red:
        suites_again = []
        suspected = [key for key in suspected if key in named]
    # A case that has only failed soon shows whether it broke, which may spare a round of the whole suite.
    if any(PASS not in run.samples[key].head and run.paces[key] == "single" for key in suspected):
        suites_again = []
    for rerun in suites_again:
        budget.grant(rerun.extra_counts, share=rerun.share_of_budget, is_optional=rerun.is_optional)
    follow_ups.confirm_regressions(budget, suspected)
