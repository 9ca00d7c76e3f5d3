"""The benchmarks' rates of red, from fewer runs. Their full tables are in docs/reference/statistics.md."""

from dataclasses import replace

import pytest

from benchmarks.drift import NO_TOLERANCE, TABLES, Change, watched
from benchmarks.regression import KINDS, Scenario, as_recorded, half_coins, simulate

every_kind = pytest.mark.parametrize("kind", KINDS)


# Each bound lies some standard errors from the measured figure.
@every_kind
def test_an_unchanged_agent_is_rarely_blocked_and_costs_little(kind):
    tally = simulate(as_recorded(Scenario(cases=20), kind), 100)
    assert tally.red <= 3
    assert tally.calls / 100 <= {"stored": 110, "both": 160, "live": 220}[kind]


@every_kind
@pytest.mark.parametrize(
    ("cases", "change", "red"),
    [
        (20, "one steady case falls to 50%", 12),
        (20, "every case × 0.9", 17),
        (200, "one steady case falls to 0%", 20),
        (200, "five steady cases fall to 30%", 18),
    ],
)
def test_a_real_break_is_blocked(kind, cases, change, red):
    tally = simulate(as_recorded(Scenario(cases=cases, change=change), kind), 20)
    assert tally.red >= red
    if change == "one steady case falls to 0%":
        assert tally.named == 20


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
