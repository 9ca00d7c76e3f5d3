"""The benchmarks' rates of red, from fewer runs. Their full tables are in docs/reference/statistics.md."""

from dataclasses import replace

import pytest

from benchmarks.drift import NO_TOLERANCE, TABLES, Change, watched
from benchmarks.regression import CHANGES, KINDS, Scenario, half_coins, simulate

every_kind = pytest.mark.parametrize("kind", KINDS)


@every_kind
def test_an_unchanged_agent_is_rarely_blocked_and_costs_little(kind):
    tally = simulate(Scenario(kind), 60)
    assert tally.red <= 3
    assert tally.calls / 60 / 200 <= {"live": 3.5, "stored": 1.6, "both": 1.9}[kind]


@every_kind
@pytest.mark.parametrize("change", list(CHANGES)[1:])
def test_a_real_break_is_blocked(kind, change):
    tally = simulate(Scenario(kind, change), 20)
    assert tally.red >= (16 if kind == "stored" else 18)
    assert tally.named == 20 or not change.startswith("one")


@every_kind
@pytest.mark.parametrize("shape", [{"shards": 4}, {"targets": 2, "repeats": 2}, {"ungraded": 0.3}, {"budget": 12}])
def test_the_bound_holds_on_coin_flips(kind, shape):
    assert simulate(Scenario(kind, cases=12, suite=half_coins, **shape), 150).red <= 7


@pytest.mark.parametrize("kind", ["live", "stored"])
def test_watched_figures_keep_to_the_bound_with_no_tolerance(kind):
    assert watched(Scenario(kind, cases=20, watch=NO_TOLERANCE), Change(), 100).red <= 4


@pytest.mark.parametrize(
    ("label", "red"), [("score down 0.6, 50 cases", 10), ("cost × 1.5, 50 cases", 10), ("cost × 1.1, 200 cases", 0)]
)
def test_a_figure_blocks_beyond_its_tolerance(label, red):
    scenario, change = TABLES["worse"][label]
    assert watched(replace(scenario, kind="stored"), change, 10).red == red
