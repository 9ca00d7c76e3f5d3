import io

import pytest

from evalgate import pipeline
from evalgate.base.console import Console
from evalgate.base.manifest import Origin
from evalgate.base.redaction import Redactor
from evalgate.baseline.stored import LONGEST_TREND, trend_of, why_no_baseline
from evalgate.config.options import Options
from evalgate.config.runtime import Machine
from evalgate.gate.verdict import decide
from evalgate.run.load import load_suite
from evalgate.run.settings import Settings
from evalgate.store.folder import Store
from tests.gate.scene import changes, copied, scripted


def record(scene, commit="a" * 40, trend=(), **scripts):
    """What the action does on the base branch."""
    scene.base.reply = scripted(**scripts)
    folder = scene.project.folder
    options = Options(config=folder / "evalgate.yml", out=folder / "base", url=(scene.base.url,))
    origin = Origin(commit=commit, branch="main", run_url="https://github.example/runs/7")
    machine = Machine({}, Console(io.StringIO(), Redactor()))
    suite = load_suite(options, machine, on_base_branch=True)
    return pipeline.run_suite(suite, [], Settings(options, machine, origin, trend=trend))


def test_a_recording_has_five_repeats_and_is_not_red_for_known_failures(scene):
    store = record(scene, faq="F", track="PF")
    report = pipeline.write_report(store)
    assert (report.decision.verdict, len(scene.base.posts)) == ("passed", 15)
    assert report.decision.reasons == ("recorded a baseline of 3 cases, of which 2 failed a trial",)
    assert "❌" not in (store.folder / "summary.md").read_text()


def test_a_recording_meets_bounds_as_one_trial_would_but_excuses_no_critical_case(scene):
    scene.suite(gate={"min_pass_rate": 0.9, "thresholds": {"total_tokens": "<=45"}})
    assert pipeline.build_report(record(scene, track="PPPPF")).decision.verdict == "passed"
    scene.suite(edits={"track": {"critical": True}})
    assert pipeline.build_report(record(scene, track="PPPPF")).decision.reasons == ("1 critical case failed",)
    assert why_no_baseline(record(scene, track="F")) is None
    assert why_no_baseline(record(scene, track="F", faq="U")) == "it was inconclusive"


def test_the_comment_leads_with_the_change_and_names_the_baseline(scene):
    record(scene, faq="F")
    run = scene.against_stored(refund="F")
    assert run.code == 1
    assert run.summary.startswith(
        "### ❌ evalgate failed: `refund` regressed: it passed 5 of 5 times on main, 0 of 5 times now\n"
    )
    assert "Against main: 1 regressed, 1 fixed." in run.summary
    assert "stored from `main` at `aaaaaaa`" in run.summary
    assert "to record it again, rerun its workflow run" in run.summary
    assert "(https://github.example/runs/7)" in run.summary


@pytest.mark.parametrize(
    ("before", "here", "code", "change"),
    [
        ("P", "FPPPPPPPPP", 0, "unchanged"),
        ("PPPPF", "F", 1, "regressed"),
        ("PPPFF", "F", 1, "regressed"),
        ("PPFFF", "F", 1, "regressed"),
        ("PFFFF", "F", 0, "unchanged"),
        ("F", "F", 0, "unchanged"),
        ("P", "FP", 0, "undecided"),
        ("P", "F" + "U" * 99, 3, "undecided"),
    ],
)
@pytest.mark.slow
def test_with_five_repeats_the_test_judges_every_case(scene, before, here, code, change):
    scene.store(refund=before)
    run = scene.against_stored(refund=here)
    assert (run.code, changes(run)["refund"]) == (code, change)


def test_cases_that_fall_together_block_without_being_called_confirmed(scene):
    names = [f"case{number}" for number in range(6)]
    scene.suite(" ".join(names))
    scene.store(**dict.fromkeys(names[3:], "F"))
    run = scene.against_stored(**dict.fromkeys(names[3:], "F"), case0="FFP", case1="FFP")
    assert (run.code, changes(run)["case0"]) == (1, "undecided")
    assert run.results["reasons"] == ["2 cases regressed together, by more than chance explains: `case0`, `case1`"]
    assert [case["id"] for case in run.results["cases"] if case["excused"]] == names[3:]


def test_planned_repeats_can_confirm_a_fall_with_no_extra_trial(scene):
    scene.suite(gate={"max_extra_trials": 0})
    scene.store()
    run = scene.against_stored("--repeats", 10, refund="F")
    assert (changes(run)["refund"], len(scene.head.posts)) == ("regressed", 30)


@pytest.mark.parametrize(("on_doubt", "code"), [("pass", 0), ("inconclusive", 3)])
def test_doubt_that_the_budget_leaves_is_undecided(scene, on_doubt, code):
    scene.suite(gate={"max_extra_trials": 3, "on_doubt": on_doubt})
    scene.store()
    run = scene.against_stored(refund="F")
    assert (run.code, changes(run)["refund"], len(scene.head.posts)) == (code, "undecided", 6)
    assert "1 case may have got worse" in run.summary
    assert "3 extra trials of at most 3." in run.summary


def test_a_thin_baseline_demands_what_passed_there(scene):
    scene.store(repeats=4, faq="PFFF")
    assert scene.against_stored(faq="F").code == 0
    run = scene.against_stored(refund="FPPP")
    assert (run.code, changes(run)["refund"], run.results["cases"][0]["trials"]) == (1, "undecided", 1)
    assert "the false-alarm bound does not apply" in run.summary


def test_new_and_ungraded_cases_are_not_excused_and_removed_ones_are_listed(scene):
    scene.store(refund="F", faq="U", track="F")
    scene.suite("refund faq cancel", edits={"refund": {"assert": [{"contains": "right"}]}})
    assert scene.against_stored().code == 0
    run = scene.against_stored(refund="F", faq="F", cancel="F")
    assert run.code == 1
    assert [case["must_pass"] for case in run.results["cases"]] == [None, "ungraded", "new"]
    assert changes(run) == {"refund": "unchanged", "faq": "undecided", "cancel": "new"}
    assert "- Removed: `track`." in run.summary
    assert scene.against_stored("--filter", "faq").results["comparison"]["removed"] == []


def test_with_no_baseline_every_case_must_pass(scene):
    scene.suite(gate={"min_pass_rate": 0.1})
    assert scene.run(refund="F").code == 1
    assert "There is no baseline, so every case must pass. None was given" in scene.run().summary


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"edits": {"refund": {"critical": True}}}, "1 critical case failed"),
        ({"gate": {"min_pass_rate": 0.9}}, "the pass rate of 66.6% is below the minimum of 90% (1 of 3 cases failed)"),
        ({"gate": {"thresholds": {"equals": ">=0.9"}}}, "`equals` is 0.666667, but must be >= 0.9"),
    ],
)
def test_the_other_rules_still_apply(scene, settings, reason):
    scene.suite(**settings)
    scene.store(refund="F")
    run = scene.against_stored(refund="F")
    assert (run.code, run.results["reasons"]) == (1, [reason])


@pytest.mark.parametrize(
    ("arguments", "scripts", "why"),
    [
        (("--filter", "refund"), {"refund": "F"}, "it ran only part of the suite (filter refund)"),
        (("--shard", "1/2"), {"refund": "F"}, "it is only shard 1/2"),
        (("--max-calls", 7), {"refund": "F"}, "it did not finish"),
        ((), {"faq": "U"}, "it was inconclusive"),
        (("--strict",), {"refund": "F"}, "it was graded with `strict`, unlike this run"),
    ],
)
def test_a_partial_or_inconclusive_run_is_no_baseline(scene, arguments, scripts, why):
    scene.store(*arguments, **scripts)
    run = scene.against_stored(refund="F")
    assert (run.code, run.results["comparison"]) == (1, None)
    assert f"The stored run is no baseline: {why}." in run.summary


def test_a_folder_that_holds_no_run_is_refused_before_any_call(scene):
    run = scene.against_stored()
    assert (run.code, scene.head.posts) == (2, [])


def test_an_earlier_runs_extra_trials_and_own_baseline_are_left_behind(scene):
    scene.store()
    scene.against_stored("--out", "second", refund="F")
    run = scene.run("--baseline", "second")
    assert sorted((each["case"]["id"], each["trial"], each["side"]) for each in copied(run)) == [
        (case, 1, "baseline") for case in ("faq", "refund", "track")
    ]


def test_the_output_folder_can_be_its_own_next_baseline(scene):
    scene.run("--repeats", 5, faq="F")
    run = scene.run("--baseline", "evalgate-results", faq="F")
    assert (run.code, len(copied(run))) == (0, 15)


def test_resume_copies_nothing_twice_and_report_needs_no_baseline_folder(scene):
    scene.store()
    assert scene.against_stored("--max-calls", 5, refund="F").code == 3
    run = scene.against_stored("--resume", refund="F")
    assert (run.code, len(copied(run)), scene.head.messages.count("refund")) == (1, 15, 5)
    drawn = run.everything.removeprefix(run.log)
    (scene.project.folder / "base").rename(scene.project.folder / "gone")
    again = scene.project.evalgate("report", "evalgate-results")
    assert again.everything.removeprefix(again.log) == drawn


def test_a_private_run_copies_no_text_from_an_open_baseline(scene):
    assert "wrong about" in scene.store(faq="F").everything
    scene.suite(report={"private": True})
    run = scene.against_stored(faq="F")
    assert (run.code, len(copied(run))) == (0, 15)
    assert "wrong about" not in run.everything


def test_cloud_latency_is_never_compared_with_a_clients(scene):
    scene.store()
    store = Store.open(scene.against_stored().out)
    manifest = store.manifest
    in_cloud = manifest.with_plan(targets=(manifest.plan.targets[0].model_copy(update={"latency_source": "foundry"}),))
    names = [[delta.name for delta in decide(each, store.evidence).comparison.deltas] for each in (manifest, in_cloud)]
    assert names == [["pass_rate", "equals", "latency_s", "total_tokens"], ["pass_rate", "equals", "total_tokens"]]


def test_the_trend_is_carried_forward_and_bounded(scene):
    (first,) = trend_of(record(scene, faq="PPFFF"))
    assert first.pass_rate == pytest.approx(2.4 / 3)
    assert len(trend_of(record(scene, trend=(first,)))) == 1  # the same commit again
    long = tuple(first.model_copy(update={"commit": str(number)}) for number in range(LONGEST_TREND))
    trend = trend_of(record(scene, trend=long))
    assert (len(trend), trend[0].commit, trend[-1].commit) == (LONGEST_TREND, "1", "a" * 40)
    assert len(scene.against_stored().manifest["trend"]) == LONGEST_TREND
