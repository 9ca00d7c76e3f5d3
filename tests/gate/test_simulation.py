"""How trials are chosen, on the benchmark's simulated agent."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.regression import CHANGES, KINDS, Run, Scenario, half_coins, manifest_of, simulate
from evalgate.gate.outages import ATTEMPTS
from evalgate.gate.scheduling import wanted_trials
from evalgate.gate.verdict import decide

every_kind = pytest.mark.parametrize("kind", KINDS)


@every_kind
def test_what_one_of_four_legs_finds_enough_convinces_the_merge(kind):
    assert simulate(Scenario(kind, "one steady case falls to 0%", shards=4), 10).named == 10


@every_kind
def test_a_cloud_target_gets_a_few_batches(kind):
    tally = simulate(Scenario(kind, "five steady cases fall to 30%", cases=50, pace="batch"), 20)
    assert tally.most_rounds <= {"live": 5, "stored": 4, "both": 6}[kind]
    assert tally.red >= 16


scenarios = st.builds(
    Scenario,
    kind=st.sampled_from(KINDS),
    change=st.sampled_from(list(CHANGES)),
    cases=st.integers(5, 12),
    suite=st.just(half_coins),
    shards=st.integers(1, 7),
    targets=st.integers(1, 2),
    repeats=st.integers(1, 3),
    ungraded=st.sampled_from([0, 0.5, 1]),
    budget=st.none() | st.integers(0, 150),
    pace=st.sampled_from(["single", "batch", "whole"]),
)


@given(scenarios)
def test_extra_trials_end_and_keep_to_the_budget(scenario):
    run = Run(scenario, manifest_of(scenario), random.Random(1))
    run.play()
    comparison = decide(run.manifest, run.evidence).comparison
    sides = ("head",) if scenario.kind == "stored" else ("head", "baseline")
    tries = [entry for side in sides for key in run.keys for entry in run.evidence.attempts(key, side)]
    assert len(tries) == run.calls
    assert sum(entry.trial > scenario.repeats for entry in tries) == comparison.extra_trials
    # A case that could not run is owed five attempts a side, like retries.
    lost = [key for key in run.keys if "U" in run.evidence.outcomes["head"][key]]
    assert comparison.extra_trials <= comparison.budget + 2 * (ATTEMPTS - 1) * len(lost)
    assert all(
        len(run.evidence.attempts(key, side)) == len(run.evidence.trials(key, side))
        for key in run.keys
        for side in sides
    )


@settings(max_examples=40)
@given(st.sampled_from(KINDS), st.integers())
def test_rounds_that_are_cut_short_leave_no_gap_and_no_half_pair(kind, seed):
    scenario, rng = Scenario(kind, "one steady case falls to 0%", cases=6, budget=90), random.Random(seed)
    run = Run(scenario, manifest_of(scenario), rng)
    run.draw((key, "head", 1) for key in run.keys)
    while wanted := wanted_trials(run.manifest, run.evidence, dict.fromkeys(run.keys, "single")):
        run.draw(rng.sample(wanted, rng.randint(1, len(wanted))))
    here, before = run.evidence.outcomes["head"], run.evidence.outcomes["baseline"]
    assert not any("." in outcomes for outcomes in (*here.values(), *before.values()))
    assert kind == "stored" or all(len(here[key]) <= len(before.get(key, "P")) for key in run.keys)
    assert decide(run.manifest, run.evidence).comparison.extra_trials <= 90
