"""A failure on the baseline excuses only the same failure, and never a banned call that the baseline did not make."""

import itertools

import pytest

from tests.fakes.agent import completion
from tests.fakes.server import Response
from tests.gate.scene import changes

NO_DELETING = {"called_tool": "delete_account", "not": True}
every_baseline = pytest.mark.parametrize("kind", ["stored", "live", "both"])


def compare(scene, kind, base, head, *arguments):
    scene.base.reply, scene.head.reply = base, head
    baselines = []
    if kind != "live":
        scene.project.run("--url", scene.base.url, "--repeats", 5, "--out", "base")
        baselines += ["--baseline", "base"]
    if kind != "stored":
        baselines += ["--baseline-url", scene.base.url]
    return scene.project.run("--url", scene.head.url, *baselines, *arguments)


def answering(**scripts):
    """A case's texts in turn, over and over; one that ends in `!` comes with a banned call. Others are right."""
    turns = {case: itertools.cycle(texts) for case, texts in scripts.items()}

    def reply(case):
        text = next(turns[case]) if case in turns else "right"
        tool = "delete_account" if text.endswith("!") else "look_up"
        return completion(text.rstrip("!"), tools=[(tool, {})])

    return reply


def with_ban(scene, ban=NO_DELETING, **settings):
    checks = {"assert": [{"equals": "right"}, ban]}
    scene.suite(edits=dict.fromkeys(["refund", "faq", "track"], checks), **settings)


@every_baseline
def test_failing_one_check_on_the_baseline_excuses_no_other(scene, kind):
    scene.suite(edits={"refund": {"assert": [{"contains": "refund"}, {"contains": "sorry"}]}})
    run = compare(scene, kind, answering(refund=["sorry"]), answering(refund=["no"]))
    assert run.code == 1
    assert changes(run)["refund"] == "regressed"


@every_baseline
def test_failing_fewer_checks_than_the_baseline_blocks_nothing(scene, kind):
    scene.suite(edits={"refund": {"assert": [{"contains": "refund"}, {"contains": "sorry"}]}})
    assert compare(scene, kind, answering(refund=["no"]), answering(refund=["sorry"])).code == 0


def test_a_check_that_moved_in_an_edited_case_is_still_the_one_that_failed(scene):
    scene.suite(edits={"refund": {"assert": [{"contains": "refund"}, {"contains": "sorry"}]}})
    scene.base.reply = scene.head.reply = answering(refund=["sorry"])
    scene.project.run("--url", scene.base.url, "--repeats", 5, "--out", "base")
    scene.suite(edits={"refund": {"assert": [{"contains": "so"}, {"contains": "sorry"}, {"contains": "refund"}]}})
    assert scene.project.run("--url", scene.head.url, "--baseline", "base").code == 0


@every_baseline
@pytest.mark.parametrize("ban", [NO_DELETING, {"only_tools": ["look_up"]}])
def test_a_case_that_already_fails_may_not_start_to_call_a_banned_tool(scene, kind, ban):
    with_ban(scene, ban)
    run = compare(scene, kind, answering(refund=["wrong"]), answering(refund=["wrong!"]))
    assert run.code == 1
    assert "1 case broke a ban on a tool, which no trial on the baseline failed" in run.results["reasons"][0]


@every_baseline
def test_one_banned_call_in_five_trials_is_not_flaky(scene, kind):
    with_ban(scene)
    once = answering(refund=["right", "right", "right!", *["right"] * 99])
    run = compare(scene, kind, answering(), once, "--repeats", 5)
    assert run.code == 1
    assert changes(run)["refund"] == "regressed"
    assert "delete_account" in run.summary


def test_a_banned_call_in_an_extra_trial_counts_as_any_other(scene):
    with_ban(scene)
    run = compare(scene, "stored", answering(), answering(refund=["right", "right!", *["right"] * 99]))
    assert run.code == 1
    assert run.dispositions["refund"] == "behavior_failure"


@every_baseline
def test_a_ban_that_the_baseline_breaks_in_any_case_is_compared_like_other_checks(scene, kind):
    with_ban(scene)
    base = answering(faq=["right!"])
    assert compare(scene, kind, base, answering(faq=["right!"], refund=["right!", *["right"] * 99])).code == 0
    assert compare(scene, kind, base, answering(faq=["right!"], refund=["right!"])).code == 1


def test_a_live_baseline_gets_further_trials_to_break_the_ban(scene):
    with_ban(scene)
    base = answering(refund=["right"] * 20 + ["right!"])
    assert compare(scene, "live", base, answering(refund=["right!", *["right"] * 99])).code == 0


def test_a_ban_on_text_is_compared_like_other_checks(scene):
    scene.suite(edits={"refund": {"assert": [{"contains": "secret", "not": True}]}})
    assert compare(scene, "stored", answering(), answering(refund=["secret", *["right"] * 99])).code == 0


@every_baseline
def test_one_stray_tool_on_the_baseline_excuses_no_other(scene, kind):
    with_ban(scene, {"only_tools": ["look_up"]})

    def straying(tool):
        return lambda case: completion("right", tools=[(tool if case == "refund" else "look_up", {})])

    assert compare(scene, kind, straying("apologise"), straying("apologise")).code == 0
    assert compare(scene, kind, straying("apologise"), straying("delete_account")).code == 1


def test_at_most_no_call_is_a_ban(scene):
    with_ban(scene, {"called_tool": "delete_account", "at_most": 0})
    assert compare(scene, "stored", answering(), answering(refund=["right", "right!", *["right"] * 99])).code == 1


def test_a_run_that_stops_while_the_baseline_is_searched_is_inconclusive(scene):
    with_ban(scene)
    base = answering(refund=["right", "right", "right!"])
    assert compare(scene, "live", base, answering(refund=["right!"]), "--max-calls", 6).code == 3


def test_a_regrade_grades_the_extra_trials_too(scene):
    with_ban(scene)
    compare(scene, "stored", answering(), answering(refund=["right", "right!", *["right"] * 99]))
    scene.head.requests.clear()
    assert scene.project.run("--url", scene.head.url, "--regrade", "evalgate-results", "--baseline", "base").code == 1
    assert scene.head.posts == []


def test_a_shard_does_not_stop_for_a_ban_that_the_merge_may_excuse(scene):
    checks = {"assert": [{"equals": "right"}, NO_DELETING]}
    scene.suite("a b c d", edits=dict.fromkeys("abcd", checks))
    scene.base.reply = answering(a=["right!"])
    scene.head.reply = answering(a=["right!"], b=["right!", *["right"] * 99], d=["right", *["wrong"] * 99])
    for shard in (1, 2):
        sides = ("--url", scene.head.url, "--baseline-url", scene.base.url)
        scene.project.run(*sides, "--shard", f"{shard}/2", "--out", f"shard{shard}")
    merged = scene.project.evalgate("merge", "shard1", "shard2", "--out", "merged")
    assert changes(merged)["d"] == "regressed"


@every_baseline
@pytest.mark.parametrize(("there", "code"), [("right", 3), (Response(status=400), 0)])
def test_a_failing_case_that_now_also_breaks_off_is_not_excused(scene, kind, there, code):
    turns = [{"send": "first", "assert": [{"equals": "right"}]}, {"send": "second", "assert": [{"equals": "right"}]}]
    evals = [{"id": "two", "turns": turns}, {"id": "faq", "send": "faq", "assert": [{"equals": "right"}]}]
    scene.project.config({"evals": evals, "gate": {"mode": "regression"}})
    base = {"first": "wrong", "second": there, "faq": "right"}
    head = base | {"second": Response(status=400)}
    assert compare(scene, kind, base.get, head.get).code == code
