"""With no stored run, the action names the suite's files that a pull request touches. And `baseline: auto`."""

import pytest

from tests.action.suites import REGRESSION, wrong_sum
from tests.fakes.agent import Agent
from tests.fakes.github import BASE
from tests.suites import numbered


def test_only_the_suites_own_files_are_named(runner, project, github, agent):
    project.write("shop/rows.jsonl", [{"input": "4"}])
    project.write("shop/evalgate.yml", {"evals": [numbered(project, 1)]})
    inputs = {"url": agent.url, "config": "shop/evalgate.yml"}
    github.changed_files = [{"filename": name} for name in ("rows.jsonl", "shop/app.py", *map(str, range(150)))]
    assert runner.run(inputs).outputs["suite-changed"] == "false"
    github.changed_files += [
        {"filename": "shop/rows.jsonl"},
        {"filename": "a.txt", "previous_filename": "shop/evals/a.eval.py"},
    ]
    result = runner.run(inputs)
    assert (result.code, result.outputs["suite-changed"]) == (0, "true")
    assert "This pull request touches: `shop/rows.jsonl`, `shop/evals/a.eval.py`." in github.comment


@pytest.mark.parametrize("live", ["baseline-url", "baseline-environment"])
def test_auto_records_on_the_base_branch_and_then_guides_the_live_baseline(
    runner, project, github, agent, closing, live
):
    project.config(REGRESSION)
    base = closing(Agent())
    github.deploy(BASE, base.url, environment="Production")
    inputs = {"baseline": "auto", live: base.url if live == "baseline-url" else "Production"}
    assert runner.run(inputs | {"url": base.url}, runner.push()).manifest["records_baseline"]
    base.requests.clear()
    agent.reply = wrong_sum
    result = runner.run(inputs | {"url": agent.url})
    assert (result.code, result.results["comparison"]["baseline"]["kind"], set(base.messages)) == (1, "live", {"4"})
