"""An external suite can lose tests without a word: a file fails to load, or its runner gives up early.

Only a baseline knows of them. They join the plan as cases that could not run, so that no one takes them for removed.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evalgate.base.errors import RunError
from evalgate.baseline.baseline import Baseline
from evalgate.run.rounds import Discovery, Producers
from evalgate.suite.plan import Trial
from evalgate.suite.types import Eval, Suite


async def with_lost_tests(discovery: Discovery, producers: Producers, baselines: Sequence[Baseline]) -> Discovery:
    # The base branch's own recording is what accepts that a test is gone.
    if discovery.interruption or discovery.suite.is_baseline_run:
        return discovery
    suite = discovery.suite
    for eval_ in discovery.suite.evals:
        external = producers.external_suites.get(eval_.id)
        if external and external.may_have_lost_tests:
            try:
                graded = await _graded_on_baseline(eval_, suite, producers, baselines)
            except (RunError, asyncio.CancelledError) as interruption:
                return Discovery(suite, interruption)
            suite = external.with_lost_tests(suite, graded)
    return Discovery(suite)


async def _graded_on_baseline(
    eval_: Eval, suite: Suite, producers: Producers, baselines: Sequence[Baseline]
) -> Mapping[str, str]:
    """Each case's digest, by its id. The base branch's own tests come first, since a stored run may be older."""
    live, target = producers.live, eval_.targets[0]
    if live and target in live.baseline.targets and live.baseline.own_external_suite(eval_):
        first = Trial(eval_, eval_.cases[0], suite.targets[target], 1)
        await live.own_trials([replace(first, side="baseline")], producers.external_suites)
        if graded := producers.external_suites[eval_.id].graded_on_base():
            return graded
    stored: dict[str, str] = {}
    if producers.run.store.manifest.plan.stored_run:
        for baseline in baselines:
            stored |= baseline.graded_cases(eval_.id)
    return stored
