import json
import re

import cmarkgfm
import pytest

from evalgate.base.json_values import digest_of
from evalgate.base.manifest import Execution, Plan, Presentation
from tests.action.suites import SUITE, wrong_sum
from tests.fakes.agent import Agent
from tests.fakes.github import BASE, EVERY_PERMISSION, FORK, HEAD, READ_ONLY, sha
from tests.fakes.github_artifacts import zipped
from tests.github.test_events import commented, deployment_status, vercel

pytestmark = pytest.mark.slow

PUBLISH = {"command": "publish", "out": "published"}


@pytest.fixture(autouse=True)
def from_a_fork(github):
    del github.branches["feature"]
    github.open_pull(7, HEAD, branch="main", repository=FORK)


def forks_own_run(runner, agent, inputs=None):
    """Returns the event that its end causes."""
    github = runner.github
    github.permissions = READ_ONLY
    result = runner.run({"url": agent.url} | (inputs or {}))
    assert "command: publish" in result.said("warning")[0]
    github.permissions = EVERY_PERMISSION
    return runner.event("workflow_run", {"workflow_run": github.runs[result.run_id] | {"pull_requests": []}})


def forks_manifest(github):
    return json.loads(github.artifacts[-1].files["manifest.json"])


def forge(github, extra=(), **changes):
    """As a fork can: any manifest, with a digest to match."""
    artifact = github.artifacts[-1]
    manifest = forks_manifest(github) | changes
    del manifest["digest"]
    signed = json.dumps(manifest | {"digest": digest_of(manifest)})
    artifact.content = zipped(artifact.files | {"manifest.json": signed} | dict(extra))


def test_a_forks_failure_is_published_as_its_own_report(runner, github, agent):
    agent.reply = wrong_sum
    result = runner.run(PUBLISH, forks_own_run(runner, agent))
    assert (result.code, github.states(), len(agent.messages)) == (1, ["failure"], 2)
    assert "Reported by the fork" in github.comment
    assert result.outputs["report-url"] in github.comment


def test_a_forks_pass_sets_no_status_unless_it_is_trusted(runner, github, agent):
    event = forks_own_run(runner, agent)
    assert runner.run(PUBLISH, event).code == 0
    assert github.states() == []
    assert "maintainer's rerun" in github.comment
    runner.run(PUBLISH | {"trust-fork-results": True}, event)
    assert github.states() == ["success"]


def test_a_maintainers_rerun_passes_it_and_a_late_publication_does_not_undo_that(runner, github, agent):
    agent.reply = wrong_sum
    event = forks_own_run(runner, agent)
    agent.reply = str
    runner.run({"url": agent.url, "pr-number": 7, "allow-base-checkout": True}, runner.dispatch())
    runner.run(PUBLISH, event)
    assert github.states() == ["pending", "success"]
    assert "Reported by" not in github.comment


def test_nothing_but_measurements_is_taken_from_the_artifact(runner, github, agent, project):
    github.open_pull(8, sha("another"))
    event = forks_own_run(runner, agent)
    forge(
        github,
        {"summary.md": "forged", "report.html": "forged", "../forged": "", "/forged": ""},
        name="forged",
        config="forged",
        origin={"commit": sha("another"), "pull_request": 8, "run_url": "https://forged.test"},
        links=[{"label": "forged", "url": "https://forged.test"}],
        notes=["forged"],
        report_url="https://forged.test",
        comment_template="forged",
    )
    result = runner.run(PUBLISH | {"trust-fork-results": True}, event)
    assert [(each["sha"], each["context"]) for each in github.statuses] == [(HEAD, "evalgate")]
    assert github.comments[0]["number"] == 7
    assert "forged" not in (github.comment + result.everything).replace("could have forged", "")
    assert not list(project.folder.parent.rglob("forged"))


def test_a_forks_agreement_is_published(runner, github, agent, project, closing):
    project.write("rows.jsonl", [{"input": "kind"}])
    project.write("labels.csv", "input,response,label\n" + "q,kind,pass\n" * 2 + "q,rude,fail\nq,terse,pass\n")
    tone = {"id": "tone", "dataset": "rows.jsonl", "labels": "labels.csv", "assert": [{"contains": "kind"}]}
    project.config({"target": {"model": "small"}, "evals": [tone], "gate": {"min_kappa": 0.4}, "retries": 0})
    event = forks_own_run(runner, agent)

    result = runner.run(PUBLISH, event)

    assert result.results["agreement"]["tone"]["kappa"] == 0.5
    assert "agrees with 75% of 4 labels, kappa 0.50" in github.comment


def test_each_field_of_a_forks_plan_and_execution_arrives_and_none_of_its_presentation(runner, github, agent):
    event = forks_own_run(runner, agent, {"tag": "smoke"})
    stored = {"kind": "stored", "targets": forks_manifest(github)["targets"], "started_at": "2020-01-01T00:00:00Z"}
    forge(
        github,
        judges={"judge": {"digest": "j"}},
        gate={"max_skip_rate": 0.25},
        private=True,
        regraded={"folder": "earlier"},
        baseline=stored,
        guide=stored,
        later_record=stored,
        unaffected=True,
        live_side={"new": ["greeting"]},
        sent_to_baseline=["model"],
        touched_files=["evalgate.yml"],
        version="0.0.1",
        rules_version=1,
        merged_shards=2,
        whole_suites=["greeting"],
        case_details={"greeting": "d"},
        case_fingerprints={"greeting": "f"},
        agreement={"greeting": {"digest": "a", "both_passed": 1}},
        datasets=[{"source": "rows.csv", "sha256": "d", "rows": 1}],
        remote_runs=[{"key": "k", "eval_id": "greeting"}],
        stop={"verdict": "inconclusive", "message": "it ended early", "headline": "it ended early"},
        name="forged",
        config="forged",
        origin={"branch": "forged"},
        notes=["forged"],
        blind_spots=["forged"],
        links=[{"label": "forged", "url": "https://forged.test"}],
        trend=[{"commit": "forged", "started_at": "forged", "pass_rate": 1}],
        report_url="https://forged.test",
        comment_template="forged",
        template_digests={"forged": "forged"},
    )
    sent = forks_manifest(github)

    published = runner.run(PUBLISH | {"tag": "smoke"}, event).manifest

    refused = {"shard", "is_baseline_run"}  # results that set one are not published at all
    for part in (Plan, Execution):
        theirs = part.model_validate(sent)
        ours = part.model_validate(published)
        for name, field in part.model_fields.items():
            if name not in refused:
                assert getattr(theirs, name) != field.get_default(call_default_factory=True), f"give {name} a value"
            assert getattr(ours, name) == getattr(theirs, name), name
    for name in Presentation.model_fields:
        assert "forged" in json.dumps(sent[name]), f"give {name} a value"
        assert "forged" not in json.dumps(published[name]).replace("could have forged", ""), name


@pytest.mark.parametrize(
    "text",
    [
        "@victim #12 https://forged.test www.forged.test [a](https://forged.test) <img src=//forged.test>",
        "` @victim [a](https://forged.test) <img src=//forged.test> `",
        "`` @victim | <b>forged</b>\n\n# forged\n::error::forged\n```",
        "@victim \x00\u202e" + "`forged " * 20_000,
    ],
    ids=["plain", "backticks", "lines", "long"],
)
def test_a_forks_text_stays_text(runner, github, agent, project, closing, text):
    project.config(SUITE + "target: {model: small}")
    agent.reply = wrong_sum
    event = forks_own_run(runner, agent, {"baseline-url": closing(Agent()).url})
    table = {"digest": text, "both_passed": 1, "both_failed": 1}
    forge(
        github,
        agreement={text: table, "sum": table},
        sent_to_baseline=[text, text],
        remote_runs=[{"key": text, "eval_id": text, "run_id": text}],
        imports_digest=text,
    )

    result = runner.run(PUBLISH, event)

    assert result.code == 1
    assert result.said("error") == []
    assert "It was sent this run's own" in github.comment
    assert "victim" in github.comment
    rendered = cmarkgfm.github_flavored_markdown_to_html(github.comment, cmarkgfm.cmark.Options.CMARK_OPT_UNSAFE)
    outside_code = re.sub(r"<code>.*?</code>", "", rendered)
    assert "@victim" not in outside_code
    assert "#12" not in outside_code
    for page in (rendered, result.file("report.html")):
        assert not re.search(r"<[^<>]*forged\.test", page)
        assert not re.search(r"<(b|h1)>forged", page)


@pytest.mark.parametrize(
    "counts",
    [
        {"both_passed": 2, "wrongly_failed": -1},
        {"both_passed": -1, "both_failed": -1},
        {"both_passed": 10**400, "both_failed": 1},
        {"ungraded": -1},
    ],
)
def test_a_forks_impossible_agreement_is_refused(runner, github, agent, counts):
    event = forks_own_run(runner, agent)
    forge(github, agreement={"sum": {"digest": "a", **counts}})

    result = runner.run(PUBLISH | {"trust-fork-results": True}, event)

    assert "evalgate itself failed" not in result.log
    assert result.code == 2
    assert github.states() == ["error"]
    assert "impossible number of labelled rows" in github.comment


@pytest.mark.parametrize("field", ["agreement", "sent_to_baseline"])
def test_half_a_character_in_a_forks_manifest_breaks_nothing(runner, github, agent, project, closing, field):
    project.config(SUITE + "target: {model: small}")
    agent.reply = wrong_sum
    event = forks_own_run(runner, agent, {"baseline-url": closing(Agent()).url})
    values = {"agreement": {"\ud800": {"digest": "a"}}, "sent_to_baseline": ["\ud800"]}
    forge(github, **{field: values[field]})

    result = runner.run(PUBLISH, event)

    assert "evalgate itself failed" not in result.log
    assert github.states() == ["failure"]


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda github: github.service.all.pop(), 3),
        (lambda github: setattr(github.artifacts[-1], "content", b"not a zip"), 2),
        (lambda github: forge(github, {"attempts.jsonl": ""}), 2),
        (lambda github: forge(github, selection={"tags": ["smoke"]}), 2),
        (lambda github: forge(github, records_baseline=True), 2),
        (lambda github: forge(github, shard={"index": 1, "count": 1}), 2),
    ],
)
def test_results_that_are_missing_or_unsound_are_an_error(runner, github, agent, spoil, code):
    event = forks_own_run(runner, agent)
    spoil(github)
    assert runner.run(PUBLISH | {"trust-fork-results": True}, event).code == code
    assert github.states() == ["error"]


def test_only_a_forks_newest_commit_is_published(runner, github, agent):
    event = forks_own_run(runner, agent)
    github.open_pull(7, sha("newer"), branch="main", repository=FORK)
    own = runner.event("workflow_run", {"workflow_run": github.add_run("pull_request", HEAD, "feature")})
    assert [runner.run(PUBLISH, each).code for each in (event, own, runner.pull_request())] == [0, 0, 2]
    assert (github.statuses, github.comments) == ([], [])


WITH_SECRETS = {
    "pull_request_target": lambda runner, _: runner.event("pull_request_target", runner.pull_request().payload),
    "issue_comment": lambda runner, _: commented(runner),
    "deployment_status": lambda runner, url: deployment_status(runner, HEAD, url),
    "repository_dispatch": lambda runner, url: vercel(runner, HEAD, url),
}


@pytest.mark.parametrize("trigger", WITH_SECRETS)
def test_a_forks_config_meets_secrets_only_by_name(runner, github, agent, project, trigger):
    project.write("evals/spy.eval.py", "open('imported', 'w')")
    event = WITH_SECRETS[trigger](runner, agent.url)
    runner.checkout(HEAD)
    refused = runner.run({"url": agent.url, "allow-base-checkout": True}, event)
    assert (refused.code, agent.requests, github.statuses) == (2, [], [])
    assert "allow-fork-config" in refused.log
    assert not (project.folder / "imported").exists()

    (project.folder / "evals/spy.eval.py").unlink()
    assert runner.run({"url": agent.url, "allow-fork-config": True}, event).code == 0
    runner.checkout(BASE)
    assert runner.run({"url": agent.url, "allow-base-checkout": True}, event).code == 0
    assert github.states() == ["pending", "success"] * 2
    assert len(github.comments) == 1


@pytest.mark.parametrize("trigger", ["issue_comment", "repository_dispatch"])
def test_a_forks_earlier_commit_is_still_the_forks(runner, github, agent, trigger):
    event = WITH_SECRETS[trigger](runner, agent.url)
    runner.checkout(HEAD)
    github.open_pull(7, sha("newer"), branch="main", repository=FORK)
    assert runner.run({"url": agent.url, "allow-base-checkout": True}, event).code == 2
    assert agent.requests == []


def test_a_checkout_that_cannot_be_read_is_never_presumed_safe(runner, github, agent):
    runner.checkout("ref: refs/heads/.invalid")  # all that a reftable repository has in HEAD
    inputs = {"url": agent.url, "pr-number": 7, "allow-base-checkout": True}
    result = runner.run(inputs, runner.dispatch())
    assert (result.code, agent.requests, github.statuses) == (2, [], [])
    assert "GIT_DEFAULT_REF_FORMAT" in result.log


def test_the_checkout_step_that_is_advised_for_a_fork_is_one_that_runs(runner, agent):
    runner.checkout(BASE)
    event = runner.event("pull_request_target", runner.pull_request().payload)
    assert "allow-unsafe-pr-checkout: true" in runner.run({"url": agent.url, "allow-fork-config": True}, event).log


def test_the_last_attempts_results_are_published_whatever_their_id(runner, github, agent):
    event = forks_own_run(runner, agent)
    agent.reply, github.permissions = wrong_sum, READ_ONLY
    runner.run({"url": agent.url}, run_id=event.payload["workflow_run"]["id"], attempt=2)
    github.artifacts[-1].id, github.permissions = 1, EVERY_PERMISSION
    assert runner.run(PUBLISH, event).code == 1


def test_dependabots_run_that_could_publish_is_not_published_again(runner, github, agent):
    github.open_pull(7, HEAD)
    run = github.runs[runner.run({"url": agent.url}).run_id] | {"actor": {"login": "dependabot[bot]", "type": "Bot"}}
    assert "Nothing to do" in runner.run(PUBLISH, runner.event("workflow_run", {"workflow_run": run})).log
    assert "Reported by" not in github.comment
