"""What the release at 1651cdf stored for `released/second/project`. Never write these folders anew.

They were recorded against `tests/store/shop.py`. The `against-` runs had `whole` as their stored baseline and a broken
agent, and in `outage` the judge was down for "Is brief."
"""

import json

import pytest

from evalgate.store.folder import Store
from tests.store.shop import RELEASED, Release, identity, scores_of

SECOND = RELEASED / "second"
STORED = ("--baseline", "whole")
BOTH = (*STORED, "--baseline-url", "http://base.test")
PLAIN_RUNS = {"whole": "evalgate.yml", "private": "private.yml", "recorded": "recorded.yml", "junit": "junit.yml"}
FINISHED_RUNS = {name: ("--config", config) for name, config in PLAIN_RUNS.items()}
FINISHED_RUNS |= {"against-stored": STORED}
EVERY_RUN = [*FINISHED_RUNS, "against-both", "against-both-stopped", "outage", "first-shard"]


@pytest.fixture
def release(project, closing):
    return Release(SECOND, project, closing)


def assert_same_results(now, then):
    for key in ("verdict", "counts", "cases", "thresholds"):
        assert now[key] == then[key]


def assert_same_findings(now, then):
    """How many extra trials it takes to get there is no part of what was stored."""
    assert now["verdict"] == then["verdict"]
    assert now["counts"] == then["counts"]
    for key in ("id", "disposition", "change", "excused"):
        assert [case[key] for case in now["cases"]] == [case[key] for case in then["cases"]]


def assert_holds(now, then):
    """Later releases may add keys, and change none. A `negated` that was left null is filled in."""
    if isinstance(then, dict):
        for key, value in then.items():
            if key == "negated" and value is None:
                assert now[key] is False
            else:
                assert_holds(now[key], value)
    elif isinstance(then, list):
        for item_now, item_then in zip(now, then, strict=True):
            assert_holds(item_now, item_then)
    else:
        assert now == then


@pytest.mark.parametrize("name", EVERY_RUN)
def test_a_folder_opens_with_every_field_of_its_manifest_and_records(name):
    store = Store.open(SECOND / name)
    manifest = json.loads((SECOND / name / "manifest.json").read_text())
    del manifest["digest"]
    assert_holds(json.loads(json.dumps(store.manifest.to_json())), manifest)
    for path in (SECOND / name).glob("*.jsonl"):
        stored = [json.loads(line) for line in path.read_text().splitlines()]
        assert_holds([attempt.model_dump(mode="json") for attempt in store.records(path.name)], stored)


def test_a_run_that_stopped_no_longer_excuses_what_it_had_not_cleared(release):
    folder = release.copy("against-both-stopped")
    assert release.evalgate("report", "against-both-stopped").code == 0
    now, then = json.loads((folder / "results.json").read_text()), release.results("against-both-stopped")
    assert now["verdict"] == then["verdict"]
    assert now["counts"] == then["counts"]
    assert [case["excused"] for case in now["cases"] if case["change"] == "undecided" and not case["passes"]] == [False]


@pytest.mark.parametrize("name", [*FINISHED_RUNS, "outage"])
def test_a_report_gives_the_results_that_the_run_gave(release, name):
    folder = release.copy(name)
    (folder / "results.json").unlink()
    assert release.evalgate("report", name).code == 0
    now, then = json.loads((folder / "results.json").read_text()), release.results(name)
    assert_same_results(now, then)
    for key in ("reasons", "metrics", "spent", "evals"):
        assert now[key] == then[key]


def test_a_red_run_whose_pairs_confirm_nothing_today_keeps_its_outputs(release):
    folder = release.copy("against-both")
    assert "Its outputs are kept as they were" in release.evalgate("report", "against-both").log
    assert json.loads((folder / "results.json").read_text()) == release.results("against-both")


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_a_finished_run_resumes_and_asks_nothing(release, name):
    for stored in {name, "whole"}:
        release.copy(stored)
    run = release.evalgate("run", *FINISHED_RUNS[name], "--resume", "--out", name)
    assert_same_results(run.results, release.results(name))
    assert run.file("attempts.jsonl") == (SECOND / name / "attempts.jsonl").read_text()
    assert release.services.posts == []


@pytest.mark.parametrize("name", ["against-both", "against-both-stopped"])
def test_a_comparison_resumes_with_the_trials_that_it_lacks(release, name):
    release.copy("whole")
    before = (release.copy(name) / "attempts.jsonl").read_text()
    release.services.broken_hosts.add("agent.test")
    run = release.evalgate("run", *BOTH, "--resume", "--out", name)
    assert_same_findings(run.results, release.results("against-both"))
    assert run.file("attempts.jsonl").startswith(before)
    assert set(release.services.messages) == {"Order 7 has shipped"}
    assert release.services.criteria == []


@pytest.mark.parametrize(("name", "baselines"), [("against-stored", STORED), ("against-both", BOTH)])
def test_a_comparison_with_a_stored_run_ends_as_it_did(release, name, baselines):
    release.copy("whole")
    release.services.broken_hosts.add("agent.test")
    run = release.evalgate("run", *baselines)
    assert run.code == 1
    assert_same_findings(run.results, release.results(name))
    for key in ("baseline", "guide"):
        assert_holds(run.manifest[key], release.manifest(name)[key])


@pytest.mark.parametrize(("name", "config"), PLAIN_RUNS.items())
def test_an_unchanged_suite_keeps_its_ids_and_digests_and_its_baseline(release, name, config):
    run = release.evalgate("run", "--config", config, "--baseline", release.copy(name))
    then = release.manifest(name)
    assert identity(run.manifest) == identity(then)
    for key in ("imports_digest", "targets", "judges"):
        assert run.manifest[key] == then[key]
    stored_ids = [attempt.id for attempt in Store.open(SECOND / name).records()]
    assert [attempt["id"] for attempt in run.attempts][: len(stored_ids)] == stored_ids
    assert {case["change"] for case in run.results["cases"] if case["disposition"] != "skipped"} == {"unchanged"}


def test_a_stored_shard_merges_with_one_of_today(release):
    release.evalgate("run", "--shard", "2/2", "--out", "second-shard")
    merged = release.evalgate("merge", release.copy("first-shard"), "second-shard")
    assert merged.code == 1
    assert_same_results(merged.results, release.results("whole"))


@pytest.mark.parametrize("name", ["whole", "recorded"])
def test_a_stored_run_is_regraded_with_no_call_to_the_agent(release, name):
    run = release.evalgate("run", "--config", PLAIN_RUNS[name], "--regrade", release.copy(name))
    assert_same_results(run.results, release.results(name))
    assert release.services.messages == []


def test_a_private_run_cannot_be_regraded(release):
    run = release.evalgate("run", "--config", "private.yml", "--regrade", release.copy("private"))
    assert run.code == 2
    assert "is a private run" in run.log


def test_a_negated_judges_score_is_not_turned_round_again(release):
    scores = {"civil": 1, "blunt": 0}
    assert scores_of(SECOND / "whole", "negated") == scores
    assert scores_of(SECOND / "against-stored", "negated", "baseline") == scores
    assert scores_of(SECOND / "private", "negated") == {"civil": 1}

    compared = release.evalgate("run", "--baseline", release.copy("whole"), "--out", "compared")
    assert scores_of(compared.out, "negated", "baseline") == scores

    release.evalgate("run", "--shard", "2/2", "--out", "second-shard")
    merged = release.evalgate("merge", release.copy("first-shard"), "second-shard")
    assert scores_of(merged.out, "negated") == scores


@pytest.fixture
def resumed(release):
    """The run that the judge's outage stopped. The judge is back, and would pass whatever it is asked again."""
    release.copy("outage")
    release.services.unmet.clear()
    return release.evalgate("run", "--config", "outage.yml", "--resume", "--out", "outage")


def test_after_a_judges_outage_no_answer_is_paid_for_twice(release, resumed):
    assert resumed.file("attempts.jsonl").startswith((SECOND / "outage" / "attempts.jsonl").read_text())
    assert release.services.messages == ["Number 13", "Number 14"]


def test_after_a_judges_outage_no_verdict_of_an_eval_in_yaml_is_paid_for_twice(release, resumed):
    questions = [post.body for post in release.services.posts if b"YAML" in post.body]
    assert len(questions) == 4
    assert all(b"Is brief." in question for question in questions)


def test_after_a_judges_outage_a_case_that_failed_still_fails(resumed):
    failed = {case for case, disposition in resumed.dispositions.items() if disposition == "behavior_failure"}
    assert resumed.code == 1
    assert failed == {"fails", "banned", "judged/outage:fails"}
    assert resumed.results["counts"]["passed"] == 19


BRIEF, POLITE, RUDE = 'to meet "Is brief."', 'to meet "Is polite."', 'to meet "Is rude."'


@pytest.mark.parametrize(
    ("case", "verdicts"),
    [
        ("passes", [(POLITE, True), (BRIEF, True)]),
        ("fails", [(BRIEF, True), (RUDE, False)]),
        ("banned", [(f"not {POLITE}", False), (BRIEF, True)]),
        ("soft", [(BRIEF, True), (RUDE, False), (POLITE, True), (f"not {RUDE}", True)]),
        ("judged/outage:passes", [(POLITE, True), (BRIEF, True)]),
        ("judged/outage:branches", [(BRIEF, True), (POLITE, True), (RUDE, False)]),  # its replay takes another path
    ],
)
def test_after_a_judges_outage_each_verdict_stays_with_its_check(resumed, case, verdicts):
    last = [attempt for attempt in resumed.attempts if attempt["case"]["id"] == case][-1]
    assert [(check["expected"], check["passed"]) for check in last["checks"]] == verdicts


def test_a_run_that_a_judges_outage_stopped_is_regraded_as_far_as_it_got(release):
    run = release.evalgate("run", "--config", "outage.yml", "--regrade", release.copy("outage"))
    ungraded = [case for case, disposition in run.dispositions.items() if disposition == "infrastructure_failure"]
    assert ungraded == ["judged/outage:counts/13", "judged/outage:counts/14"]
    assert run.results["counts"]["behavior_failure"] == 3
    assert release.services.messages == []


def test_no_verdict_is_paid_for_twice(release, resumed):
    assert release.services.criteria == ["Is brief."] * 22


@pytest.mark.parametrize("case", ["judged/outage:fails", "judged/outage:soft"])
def test_a_verdict_that_failed_is_not_drawn_again(resumed, case):
    last = [attempt for attempt in resumed.attempts if attempt["case"]["id"] == case][-1]
    assert [check["score"] for check in last["checks"] if "Is rude." in check["expected"]] == [0]
