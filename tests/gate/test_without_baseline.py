"""`min_passes` and `known_failure`."""

import pytest

from tests.gate.scene import changes

ALL = {"mode": "all"}
KNOWN = {"refund": {"known_failure": "See the billing ticket."}}


@pytest.mark.parametrize(("script", "code"), [("PFP", 0), ("FFP", 1), ("PUP", 0), ("PFU", 3), ("FUF", 1), ("UUP", 3)])
def test_enough_passes_decide_a_case_and_an_outage_decides_none(scene, script, code):
    scene.suite(gate=ALL, edits={"refund": {"repeats": 3, "min_passes": 2}}, retries=0)
    assert scene.run(refund=script).code == code


@pytest.mark.parametrize(
    ("gate", "own", "message"),
    [
        (ALL, {"repeats": 3, "critical": True}, "`critical`"),
        ({}, {"repeats": 3}, "regression mode"),
        (ALL, {}, "only 1 repeat"),
    ],
)
def test_min_passes_that_cannot_hold_is_refused(scene, gate, own, message):
    scene.suite(gate=gate, edits={"refund": {"min_passes": 2} | own})
    run = scene.run()
    assert (run.code, message in run.log) == (2, True)


@pytest.mark.parametrize("gate", [ALL, {}])
def test_a_known_failure_is_shown_and_does_not_block(scene, gate):
    scene.suite(gate=gate, edits=KNOWN)
    run = scene.run(refund="F")
    assert (run.code, run.results["reasons"]) == (0, ["2 of 3 cases passed, with 1 known failure"])
    assert "See the billing ticket." in run.summary
    assert "<skipped" in run.file("junit.xml")
    assert scene.run(refund="F", faq="F").results["reasons"][0].startswith("1 ")
    assert "**1 fixed:** `refund`" in scene.run().summary


def test_it_takes_no_part_in_a_comparison(scene):
    scene.suite(edits=KNOWN)
    run = scene.against_live(refund="F")
    assert (run.code, changes(run)["refund"], scene.base.posts) == (0, "unchanged", [])


@pytest.mark.parametrize(
    ("gate", "own", "script", "code"),
    [
        (ALL, {"critical": True}, "F", 1),
        ({}, {"critical": True}, "F", 1),
        (ALL, {}, "U", 3),
        (ALL | {"min_pass_rate": 0.9}, {}, "F", 1),
    ],
)
def test_it_excuses_no_critical_case_outage_or_floor(scene, gate, own, script, code):
    scene.suite(gate=gate, edits={"refund": KNOWN["refund"] | own})
    run = scene.run(refund=script)
    assert (run.code, run.results["cases"][0]["excused"]) == (code, False)


def test_both_work_in_python_and_belong_to_the_runs_identity(project, agent):
    source = """
        from evalgate import case

        @case(repeats=2, min_passes=1{more})
        async def wrong(t):
            await t.send("a")
            t.check(t.reply, lambda reply: reply == "b")
    """
    project.config({"target": {"url": agent.url}})
    project.write("evals/a.eval.py", source.format(more=""))
    assert project.run().code == 1
    project.write("evals/a.eval.py", source.format(more=", known_failure='later'"))
    assert (project.run("--resume").code, project.run().code) == (2, 0)


def test_known_failures_alone_are_no_evidence_for_cases_that_did_not_run(project, agent):
    one = {"send": "hi", "assert": [{"equals": "other"}]}
    evals = [one | {"id": "known", "known_failure": "a bug"}, one | {"id": "later", "skip": "not yet"}]
    project.config({"target": {"url": agent.url}, "evals": evals})
    run = project.run()
    assert (run.code, run.results["reasons"]) == (3, ["nothing but known failures was graded (1 of 2 graded)"])
