import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.action.suites import SUITE
from tests.fakes.github_artifacts import SERVICE
from tests.fakes.server import Response

REGRESSION = SUITE + "gate: {mode: regression}"


def days_left(artifact):
    return artifact.expires_at and round(
        (datetime.fromisoformat(artifact.expires_at) - datetime.now(UTC)) / timedelta(1)
    )


@pytest.mark.parametrize(("given", "kept"), [("", None), (0, None), (3, 3), (400, 90)])
def test_retention_shortens_the_life_of_all_but_a_baseline(runner, github, project, agent, given, kept):
    project.config(REGRESSION)
    assert runner.run({"url": agent.url, "retention-days": given}, runner.push()).code == 0
    assert {each.name: days_left(each) for each in github.artifacts} == {
        "evalgate-report-1.html": kept,
        "evalgate-baseline": None,
        "evalgate-results-1": kept,
    }


def test_a_retention_that_is_no_number_is_refused(runner, agent):
    assert "a whole number of days" in runner.run({"url": agent.url, "retention-days": "a week"}).log


def test_the_services_replies_may_be_in_camel_case(runner, github, agent):
    def in_camel_case(request, answer):
        reply = answer()
        if not request.path.startswith(SERVICE):
            return reply
        text = re.sub(r'"\w+":', lambda key: re.sub("_(.)", lambda cut: cut[1].upper(), key[0]), json.dumps(reply.body))
        return Response(json.loads(text), reply.status)

    github.trouble = in_camel_case
    runner.run({"url": agent.url, "shard": "1/1"}, run_id=1)
    merged = runner.run({"command": "merge", "out": "merged"}, run_id=1)
    assert (merged.code, merged.said("warning")) == (0, [])


def test_the_newest_baseline_of_a_commit_is_taken_by_its_time_and_a_time_may_be_null(runner, github, project, agent):
    project.config(REGRESSION)
    first, *_ = [runner.run({"url": agent.url}, runner.push()).manifest for _ in range(3)]
    baselines = [each for each in github.artifacts if each.name == "evalgate-baseline"]
    for artifact, created_at in zip(baselines, ("2026-02-01T00:00:00Z", "2026-01-01T00:00:00Z", None), strict=True):
        artifact.created_at = created_at
    assert runner.run({"url": agent.url}).manifest["baseline"]["started_at"] == first["started_at"]
