import socket

from tests.gate.scene import changes


def test_a_suite_that_passes_runs_until_a_tenth_is_ruled_out_and_never_calls_the_baseline(scene):
    run = scene.against_live()
    assert run.code == 0
    assert len(scene.head.posts) == 39
    assert scene.base.requests == []
    assert 0.05 < run.results["rules_out"] <= 0.1
    assert "The live baseline was not called, since no case failed." in run.summary
    assert set(changes(run).values()) == {"unchanged"}


def test_a_broken_case_is_confirmed_and_named_though_others_were_fixed(scene):
    run = scene.against_live(refund="F", base={"faq": "F", "track": "F"})
    assert run.code == 1
    assert changes(run) == {"refund": "regressed", "faq": "improved", "track": "improved"}
    assert run.results["reasons"] == ["`refund` regressed: it passed 9 of 9 times on the baseline, 0 of 9 times now"]
    assert run.results["counts"]["behavior_failure"] == 1


def test_one_unlucky_trial_on_the_baseline_hides_no_fall(scene):
    assert changes(scene.against_live(refund="F", base={"refund": "F" + "P" * 99}))["refund"] == "regressed"


def test_a_case_that_fails_there_too_is_excused_on_more_than_one_trial(scene):
    scene.suite(" ".join(["refund", *(f"case{number}" for number in range(59))]))
    run = scene.against_live(refund="F", base={"refund": "F"})
    assert (run.code, run.dispositions["refund"], changes(run)["refund"]) == (0, "behavior_failure", "unchanged")
    assert "**`refund`**<br><sub>already failing: passed 0 of 2 times on the baseline, 0 of 2 times now" in run.summary


def test_extra_trials_are_evidence_and_not_retries(scene):
    run = scene.against_live(refund="F" + "P" * 99)
    refund = run.results["cases"][0]
    assert (run.code, refund["disposition"], refund["flaky"]) == (0, "behavior_failure", True)
    assert refund["trials"] == refund["passes"] + 1 == scene.head.messages.count("refund")
    assert {attempt["try"] for attempt in run.attempts} == {1}


def test_a_case_that_the_baseline_cannot_grade_must_pass(scene):
    run = scene.against_live(refund="F", base={"refund": "U", "faq": "U"})
    assert run.code == 1
    assert run.results["reasons"] == ["1 case failed, and a case that the baseline could not grade must pass"]


def test_a_dead_baseline_excuses_nothing(scene):
    scene.suite(target={"ready_timeout": 0.2}, retries=0)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        run = scene.run("--baseline-url", f"http://127.0.0.1:{unheard.getsockname()[1]}", refund="F")
    assert (run.code, run.results["cases"][0]["must_pass"]) == (1, "ungraded")
    assert "No case could be compared" in run.summary


def test_a_run_that_ends_before_it_asks_the_baseline_is_inconclusive(scene):
    run = scene.against_live("--max-calls", 3, refund="F", base={"refund": "F"})
    assert (run.code, run.results["cases"][0]["excused"]) == (3, False)


def test_resume_goes_on_with_the_extra_trials(scene):
    assert scene.against_live("--max-calls", 9, refund="F").code == 3
    run = scene.against_live("--resume", refund="F")
    assert (run.code, changes(run)["refund"]) == (1, "regressed")
    assert scene.head.messages.count("refund") == scene.base.messages.count("refund") == 9


def test_resume_asks_again_a_baseline_that_was_down(scene):
    assert scene.against_live(refund="F", base={"refund": "U"}).code == 1
    assert scene.against_live("--resume", refund="F", base={"refund": "F"}).code == 0


def test_a_target_without_a_baseline_must_pass(scene):
    scene.suite("refund", targets={"a": {"url": scene.head.url}, "b": {"url": scene.head.url}})
    scene.head.reply = scene.base.reply = lambda _: "wrong"
    run = scene.project.run("--baseline-url", f"a={scene.base.url}")
    assert run.code == 1
    assert [(case["excused"], case["must_pass"]) for case in run.results["cases"]] == [
        (True, None),
        (False, "no_baseline"),
    ]


def test_the_default_mode_shows_the_comparison_and_does_not_gate_on_it(scene):
    scene.suite(gate={"mode": "all"})
    run = scene.against_live(refund="F", base={"refund": "F"})
    assert (run.code, run.results["reasons"]) == (1, ["1 of 3 cases failed"])
    assert "already failing: passed 0 of 2 times on the baseline, 0 of 2 times now" in run.summary

    scene.suite(gate={"mode": "all", "min_pass_rate": 0.5, "on_doubt": "inconclusive"})
    run = scene.against_live(refund="F")
    assert (run.code, changes(run)["refund"]) == (0, "regressed")
    assert "The comparison does not gate" in run.summary
    assert changes(scene.against_live(base={"faq": "F"}))["faq"] == "improved"


def test_the_default_mode_tells_of_a_suite_that_fell(scene):
    names = [f"case{number}" for number in range(8)]
    scene.suite(" ".join([*names, "steady"]), gate={"mode": "all", "min_pass_rate": 0, "max_extra_trials": 0})
    run = scene.against_live(**dict.fromkeys(names, "F"))
    assert run.code == 0
    assert "The suite got worse: 100% of trials passed on the baseline, 11.1% now." in run.summary


def test_legs_always_call_the_baseline_and_only_the_merge_tests(scene):
    names = [f"case{number}" for number in range(16)]
    scene.suite(" ".join(names), gate={"max_extra_trials": 0})
    broken = dict.fromkeys(names[::4] + names[1::4], "F")  # four in each of two legs: too few for either alone
    for leg in range(1, 5):
        assert scene.against_live("--shard", f"{leg}/4", "--out", f"leg{leg}", **broken).code == 0
    assert sorted(scene.base.messages) == sorted(names)
    merged = scene.project.evalgate("merge", "leg1", "leg2", "leg3", "leg4", "--out", "merged")
    assert merged.results["reasons"] == ["the suite got worse: 100% of trials passed on the baseline, 50% now"]
    assert not any(case["excused"] for case in merged.results["cases"])
    assert merged.results["cases"] == scene.against_live(**broken).results["cases"]
