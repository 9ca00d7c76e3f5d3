"""What is refused before anything is sent."""

import subprocess
import sys

import pytest

from tests.foundry.team import CLOUD, DIRECT, Team
from tests.project import BASE_ENVIRONMENT

ENV = {
    "AZURE_AI_FOUNDRY_PROJECT_ENDPOINT": "https://127.0.0.1:1/api/projects/shop",
    "AZURE_OPENAI_DEPLOYMENT": "grader",
}
PLAIN_HTTP = {"protocol": "http", "url": "http://127.0.0.1:1"}
MODEL = {"protocol": "foundry", "model": "small", "execution": "cloud"}
SOFT = {"foundry": "coherence", "soft": True}


def refusal(project, *checks, arguments=(), env=None, **config):
    Team(project, None).write(*checks, **config)
    run = project.evalgate("validate", *arguments, env=ENV | (env or {}))
    assert run.code == 2, run.log
    return run.log


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"foundry": "tool_call_accuracy", "at_least": 0.7}, "gives 1 to 5, so this bound cannot fail"),
        ({"foundry": "coherence", "with": {"threshold": 1}}, "cannot fail"),
        ({"foundry": "violence", "at_most": 7}, "cannot fail"),
        ({"foundry": "task_adherence", "at_least": 3}, "no score is within this bound"),
        ({"foundry": "task_adherence", "at_least": 0.2, "at_most": 0.8}, "no score is within this bound"),
        ({"foundry": "violence", "at_least": 3}, "Use `at_most`"),
        ({"foundry": "indirect_attack", "at_most": 0}, "no score to bound"),
        ({"foundry": "coherence", "with": {"threshold": 3.5}}, "whole number"),
        ({"foundry": "coherence", "with": {"threshold": "high"}}, "must be a number"),
        ({"foundry": "coherence", "with": {"model": "{{ id }}"}}, "cannot vary by row"),
        ({"foundry": "rouge_score", "with": {"recall_treshold": 0.9}}, "Write `recall_threshold`"),
        ({"foundry": "coherance"}, "Did you mean `coherence`?"),
        ({"foundry": "builtin.fluancy"}, "no built-in evaluator"),
        ({"foundry": "similarity"}, "case `faq/q0` and 1 more: `similarity` needs `ground_truth`"),
        ({"foundry": "string_check"}, "needs `input`, `operation`, `reference`"),
    ],
)
def test_an_evaluator_that_cannot_work_or_cannot_fail(project, check, message):
    log = refusal(project, check, rows=2)
    assert message in log
    assert "evalgate.yml:1:" in log


@pytest.mark.parametrize(
    ("check", "bound", "message"),
    [
        (SOFT, ">=0.7", "cannot fail"),
        (SOFT, ">=1", "cannot fail"),
        (SOFT, ">5", "cannot be met"),
        (SOFT | {"foundry": "violence", "name": "coherence"}, "3", 'Write "<=3"'),
    ],
)
def test_a_threshold_off_the_scale(project, check, bound, message):
    assert message in refusal(project, check, gate={"thresholds": {"coherence": bound}})


@pytest.mark.parametrize("target", [PLAIN_HTTP, MODEL])
def test_a_tool_evaluator_on_a_target_without_tool_calls(project, target):
    assert "grades the agent's tool calls" in refusal(project, {"foundry": "tool_call_success"}, target=target)


@pytest.mark.parametrize(
    ("each", "cause"),
    [({"turns": [{"send": "a"}, {"send": "b"}]}, "has 2 turns"), ({"tool_results": {"a": 1}}, "has `tool_results`")],
)
def test_what_a_cloud_run_cannot_carry(project, each, cause):
    assert f"{cause}. Use `execution: direct`" in refusal(project, each=each)


def test_python_in_a_cloud_run(project):
    project.write("evals/a.eval.py", "from evalgate import case\n@case()\nasync def hi(t):\n    await t.send('Hi')\n")
    assert "is in Python. Use `execution: direct`" in refusal(project)


@pytest.mark.parametrize(
    ("endpoint", "message"),
    [
        ("", "no Foundry project is named"),
        ("shop", "is not a URL"),
        ("http://shop.example/api/projects/shop", "unencrypted"),
        ("https://shop.openai.azure.com", "is not a project's"),
    ],
)
def test_a_bad_endpoint(project, endpoint, message):
    assert message in refusal(project, env={"AZURE_AI_FOUNDRY_PROJECT_ENDPOINT": endpoint})


@pytest.mark.parametrize("check", [{"foundry": "fluency"}, {"closed_qa": "Is kind."}])
def test_no_judge_deployment(project, check):
    assert "foundry.judge_deployment" in refusal(project, check, env={"AZURE_OPENAI_DEPLOYMENT": ""})


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"protocol": "foundry"}, "pass `--agent`"),
        (DIRECT | {"model": "small"}, "not both"),
        (DIRECT | {"agent": "../other:1"}, "does not name an agent"),
        (DIRECT | {"url": "https://shop.example"}, "takes no `url`"),
        (CLOUD | {"stream": True}, "execution: direct"),
    ],
)
def test_a_bad_target(project, target, message):
    assert message in refusal(project, target=target)


def test_a_bad_baseline_agent(project):
    assert "does not name an agent" in refusal(project, arguments=("--baseline-agent", "a b"))


def test_neither_a_run_without_foundry_nor_validate_imports_azure(project, agent):
    Team(project, None).write()
    project.write(
        "plain.yml", {"target": {"url": agent.url}, "evals": [{"id": "a", "send": "a", "assert": ["succeeded"]}]}
    )
    program = (
        "import sys; from evalgate.cli import main; "
        "print(main(['run', '--config', 'plain.yml']), main(['validate']), "
        "{name.partition('.')[0] for name in sys.modules} & {'azure', 'msal', 'openai', 'opentelemetry'})"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=project.folder, env=BASE_ENVIRONMENT | ENV, capture_output=True, text=True
    )
    assert done.stdout.endswith("0 0 set()\n")


@pytest.mark.parametrize(
    ("execution", "evaluator", "code"),
    [("direct", "coherence", 2), ("direct", "violence", 2), ("cloud", "f1_score", 2), ("direct", "f1_score", 0)],
)
def test_a_cap_on_cost_that_cannot_be_enforced_is_refused(team, execution, evaluator, code):
    target = DIRECT | {"execution": execution, "price": {"input_per_mtok": 1, "output_per_mtok": 1}}
    team.write({"foundry": evaluator}, rows=[{"query": "a", "ground_truth": "b"}], target=target, max_cost=1)
    run = team.validate()
    assert run.code == code
    assert ("`max_cost` cannot be enforced" in run.log) == (code == 2)
