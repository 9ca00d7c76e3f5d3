"""An external suite can lose tests without a word: a file fails to load, or its runner gives up early.

Only a baseline knows of them. They join the plan as cases that could not run, so that no one takes them for removed.
"""

import asyncio
from collections.abc import Sequence

from evalgate.base.errors import RunError
from evalgate.baseline.baseline import Baseline
from evalgate.run.rounds import Discovery, Producers
from evalgate.suite.matching import KnownCase
from evalgate.suite.plan import Trial
from evalgate.suite.types import Eval, Suite


async def with_lost_tests(discovery: Discovery, producers: Producers, baselines: Sequence[Baseline]) -> Discovery:
    # The base branch's own recording is what accepts that a test is gone.
    if discovery.interruption or discovery.suite.is_baseline_run:
        return discovery
    suite = discovery.suite
    for eval_ in discovery.suite.evals:
        external = producers.external_suites.get(eval_.id)
        if external and (external.has_gaps or external.has_skips):
            try:
                graded = await _graded_on_baseline(eval_, suite, producers, baselines)
            except (RunError, asyncio.CancelledError) as interruption:
                return Discovery(suite, interruption)
            suite = external.with_lost_tests(suite, graded)
    return Discovery(suite)


async def _graded_on_baseline(
    eval_: Eval, suite: Suite, producers: Producers, baselines: Sequence[Baseline]
) -> list[KnownCase]:
    """The base branch's own tests come first, since a stored run may be older.

    But a skip's condition, such as a missing key, may hold for them too. Only a stored run then knows better.
    """
    live, external, target = producers.live, producers.external_suites[eval_.id], eval_.targets[0]
    stored = []
    if producers.run.store.manifest.plan.stored_run is not None:
        stored = [case for baseline in baselines for case in baseline.graded_cases(eval_.id)]
    if live and target in live.baseline.targets and live.baseline.own_external_suite(eval_):
        first = Trial(eval_, eval_.cases[0], suite.targets[target], 1, side="baseline")
        await live.own_trials([first], producers.external_suites)
        if graded := external.graded_on_base():
            ungraded = set(external.case_ids) - {case.id for case in graded}
            return graded + [case for case in stored if case.id in ungraded]
    return stored
