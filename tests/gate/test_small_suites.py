"""A small suite runs again until its trials are worth something, and says what they are worth."""

import pytest

from benchmarks.regression import KINDS, Scenario, all_alike, as_recorded, simulate
from tests.gate.scene import changes

pytestmark = pytest.mark.slow

TWENTY = [f"case{number}" for number in range(20)]


def test_a_green_run_says_what_it_rules_out(scene):
    scene.suite(" ".join(TWENTY))
    scene.store()
    run = scene.against_stored()
    assert len(scene.head.posts) == 40
    assert run.results["rules_out"] == pytest.approx(0.09, abs=0.001)
    assert "rule out a fall in the pass rate of more than 10 points" in run.summary


def test_a_run_without_a_baseline_rules_out_nothing_and_is_not_repeated(scene):
    assert scene.run().results["rules_out"] is None
    assert len(scene.head.posts) == 3


def test_a_fall_that_the_first_round_misses_is_red(scene):
    scene.suite(" ".join(TWENTY))
    run = scene.against_live(**dict.fromkeys(TWENTY[:10], "PFPPP"))
    assert run.code == 1
    assert "the suite got worse" in run.results["reasons"][0]


@pytest.mark.parametrize("cap", [("--max-calls", 5), ("--max-cost", 0.1)])
def test_mere_doubt_drives_no_run_into_its_cap(scene, cap):
    scene.suite(target={"price": {"input_per_mtok": 1000, "output_per_mtok": 1000}})
    run = scene.against_live(*cap)
    assert run.code == 0
    assert run.results["rules_out"] > 0.5


def test_one_lucky_trial_is_no_improvement(scene):
    scene.store(faq="F")
    assert changes(scene.against_stored(faq="PF"))["faq"] == "unchanged"
    assert changes(scene.against_stored())["faq"] == "improved"


@pytest.mark.parametrize("kind", ["stored", "live"])
def test_a_case_that_never_runs_here_and_runs_there_is_no_chance_outage(scene, kind):
    scene.suite(" ".join(TWENTY), gate={"max_infrastructure_rate": 0.1})
    scene.store()
    compare = getattr(scene, f"against_{kind}")
    run = compare(case0="U", case1="U")
    assert run.code == 3
    assert run.results["reasons"][0].startswith("2 cases could not run in five attempts, and ran on the baseline")
    assert compare(case0="UUUUP").code == 0


def test_a_case_that_runs_on_neither_side_is_left_to_the_rate(scene):
    scene.suite(" ".join(TWENTY), gate={"max_infrastructure_rate": 0.1})
    assert scene.against_live(case0="U", base={"case0": "U"}).code == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_noisy_suite_is_green_unchanged_and_red_when_it_falls(kind):
    unchanged = simulate(as_recorded(Scenario(cases=25, suite=all_alike), kind), 10)
    assert unchanged.red <= 1
    assert unchanged.improved == 0
    fallen = Scenario(cases=25, suite=all_alike, change="90% falls to 75%")
    assert simulate(as_recorded(fallen, kind), 10).red >= 9


@pytest.mark.parametrize("baselines", [(), ("--baseline", "base")])
def test_a_case_that_stops_running_after_its_first_trial_is_not_green(scene, baselines):
    scene.store()
    run = scene.against_live(*baselines, refund="P" + "U" * 99)
    assert run.code == 3
    assert "could not run in five attempts, and ran on the baseline: `refund`" in run.results["reasons"][0]


def test_against_a_thin_baseline_one_lucky_trial_hides_no_broken_case(scene):
    scene.store(repeats=1)
    assert scene.against_stored(refund="P" + "F" * 99).code == 1
    assert scene.against_stored(refund="PF" + "P" * 99).code == 0
