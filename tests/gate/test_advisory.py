"""A stored and a live baseline together, and a red run that stops spending."""

from tests.gate.scene import changes

MANY = [f"case{number}" for number in range(40)]


def both(scene, *arguments, **scripts):
    return scene.against_live("--baseline", "base", *arguments, **scripts)


def test_the_live_baseline_is_asked_only_about_failures(scene):
    scene.store()
    scene.base.requests.clear()
    run = both(scene, refund="F")
    assert (run.code, set(scene.base.messages)) == (1, {"refund"})
    assert changes(run) == {"refund": "regressed", "faq": "unchanged", "track": "unchanged"}
    assert (run.results["comparison"]["shifts"], run.results["comparison"]["suites"]) == ([], [])
    assert "Against the baseline: 1 regressed." in run.summary
    assert "only chose which cases to run again" in run.summary


def test_a_lucky_stored_run_blocks_nothing(scene):
    scene.store()
    assert scene.against_stored(refund="F").code == 1
    assert both(scene, refund="F", base={"refund": "F"}).code == 0


def test_a_stored_failure_excuses_nothing_without_a_live_one(scene):
    scene.store(refund="F")
    assert changes(both(scene, refund="F"))["refund"] == "regressed"
    assert both(scene, refund="F", base={"refund": "U"}).code == 1
    itself = scene.run("--baseline", "base", "--baseline-url", scene.head.url, refund="F")
    assert (itself.code, itself.results["cases"][0]["must_pass"]) == (1, "no_baseline")
    scene.base.requests.clear()
    assert both(scene, refund="F", base={"refund": "F"}).code == 0
    assert set(scene.base.messages) == {"refund"}


def test_a_suite_that_looks_fallen_runs_whole_on_the_live_baseline(scene):
    scene.suite(" ".join(MANY), gate={"max_extra_trials": 0})
    scene.store(repeats=1)
    run = both(scene, **dict.fromkeys(MANY[:8], "F"))
    assert run.results["reasons"] == ["the suite got worse: 100% of trials passed on the baseline, 80% now"]


def test_it_resumes_and_is_drawn_again_without_the_stored_folder(scene):
    scene.store()
    assert both(scene, "--max-calls", 8, refund="F").code == 3
    run = both(scene, "--resume", refund="F")
    summary = run.summary
    (scene.project.folder / "base").rename(scene.project.folder / "gone")
    scene.project.evalgate("report", run.out)
    assert (run.code, run.summary) == (1, summary)


def test_a_red_run_confirms_only_the_cases_that_it_names_and_excuses_no_other_suspect(scene):
    scene.suite(" ".join(MANY))
    run = scene.against_live(**dict.fromkeys(MANY[:30], "F"), base={"case29": "F"})
    cases = run.results["cases"][:30]
    assert [case["change"] for case in cases] == ["regressed"] * 10 + ["undecided"] * 19 + ["unchanged"]
    assert [case["excused"] for case in cases] == [False] * 29 + [True]
    assert run.results["comparison"]["extra_trials"] == 10 * 12 * 2


def test_cases_that_are_cleared_make_no_room_for_others(scene):
    scene.suite(" ".join(MANY))
    run = scene.against_live(**dict.fromkeys(MANY[:30], "F" + "P" * 99))
    assert (run.code, sum(case["trials"] > 1 for case in run.results["cases"])) == (1, 10)


def test_cases_that_were_fixed_since_the_stored_run_hide_no_fall_of_the_suite(scene):
    scene.suite(" ".join(MANY), gate={"max_extra_trials": 0})
    scene.store(**dict.fromkeys(MANY[:15], "F"))
    run = both(scene, **dict.fromkeys(MANY[-8:], "F"))
    assert run.results["reasons"] == ["the suite got worse: 100% of trials passed on the baseline, 80% now"]
