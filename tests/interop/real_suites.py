"""Suites on the real promptfoo, vitest, DeepEval and ADK, with scripted models. test_suites.py runs these."""

import json
import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest

from tests.fakes.server import Response
from tests.interop.parts import ROOT, installed
from tests.repository import changes, commit

QUIET = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "NO_GCE_CHECK": "true", "DO_NOT_TRACK": "1"}
EVALS = {
    "promptfoo": {"promptfoo": "promptfooconfig.yaml"},
    "vitest": {"junit": {"command": "vitest run --reporter=junit --outputFile=out.xml", "file": "out.xml"}},
    "deepeval": {"pytest": "shop.py"},
    "adk": {"pytest": "shop.py -p no:deepeval"},
}


@pytest.fixture
def env(project, agent):
    part = installed("suites")
    (project.folder / "node_modules").symlink_to(part / "node_modules")
    path = f"{part}/python/bin:{part}/node/bin:/usr/bin:/bin"
    return QUIET | {"PATH": path, "HOME": str(project.folder), "MODEL_URL": agent.url}


def scripted(**scripts):
    """Each question's answers in turn, with the last for all that follow."""
    asked = Counter()

    def reply(question):
        script = scripts.get(question, ["right"])
        asked[question] += 1
        answer = script[min(asked[question], len(script)) - 1]
        return answer() if callable(answer) else answer

    return reply


def kill_tool():
    """evalgate runs in this process, whose children are the tool and the shell that guards it."""
    for child in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
        if b"read -r" not in Path(f"/proc/{child}/cmdline").read_bytes():
            os.killpg(int(child), signal.SIGKILL)
    return Response(status=400)


@pytest.mark.parametrize("tool", EVALS)
def test_noise_a_break_an_outage_and_a_kill(project, agent, env, tool):
    shutil.copytree(ROOT / "tests/interop/suites" / tool, project.folder, dirs_exist_ok=True)
    # Each trial is a process, so the level is one that a few fresh trials can reach.
    gate = {"mode": "regression", "false_alarm": 0.2, "max_extra_trials": 10}
    project.config({"evals": [{"id": "shop", **EVALS[tool]}], "gate": gate, "retries": 0})

    def run(*flags, **scripts):
        agent.reply = scripted(**scripts)
        agent.requests.clear()
        done = project.run(*(flags or ("--baseline", "base")), env=env)
        refund = [case for case in done.results["cases"] if "refund" in case["id"]]
        return done, refund[0] if refund else None

    assert run("--repeats", 5, "--out", "base")[0].code == 0

    done, refund = run(refund=["wrong!", "right"])
    assert (done.code, refund["disposition"], refund["excused"]) == (0, "behavior_failure", True), done.log

    done, refund = run(refund=["wrong!"])
    assert (done.code, refund["change"], refund["id"] in done.summary) == (1, "regressed", True), done.log

    done, _ = run(refund=[Response(status=400)], track=[Response(status=400)])
    assert (done.code, done.results["counts"]["infrastructure_failure"]) == (3, 2), done.log

    done, _ = run(track=[kill_tool])
    assert (done.code, "was ended by signal 9" in done.log) == (3, True), done.log


PROVIDER = """
    module.exports = class {
      constructor(options) { this.label = options.label; }
      id() { return "shop"; }
      async callApi(prompt) {
        require("fs").appendFileSync("calls", `${this.label} ${prompt}\\n`);
        const broken = this.label === "b" && prompt === "Tell 2" && !process.env.EVALGATE_URL.endsWith("base");
        return { output: broken ? "wrong" : "right" };
      }
    };
"""


@pytest.mark.parametrize("values", [[{"q": 1}, {"q": 2}], [{"q": ["1", "2"]}]], ids=["two tests", "a list"])
def test_promptfoo_runs_only_the_failed_test_again(project, env, values):
    config = {
        "prompts": ["Say {{q}}", "file://tell.txt"],
        "providers": [{"id": "file://provider.js", "label": label} for label in "ab"],
        "defaultTest": {"assert": [{"type": "equals", "value": "right"}]},
        "tests": [{"description": "ask", "vars": each} for each in values],
    }
    project.write("evals/suite.json", json.dumps(config))
    project.write("evals/tell.txt", "Tell {{q}}")
    project.write("evals/provider.js", PROVIDER)
    gate = {"mode": "regression", "max_extra_trials": 6}
    project.config({"evals": [{"id": "p", "promptfoo": "evals/suite.json"}], "gate": gate})
    done = project.run("--url", "http://127.0.0.1:9/head", "--baseline-url", "http://127.0.0.1:9/base", env=env)
    (failed,) = (case for case in done.results["cases"] if case["disposition"] != "passed")
    assert failed["id"].endswith(" [evals/tell.txt, b]")
    assert failed["passes"] == 0
    assert failed["baseline"]["passes"] > 1
    calls = Counter((project.folder / "calls").read_text().splitlines())
    assert calls.pop("b Tell 2") == failed["trials"] + failed["baseline"]["passes"]
    assert list(calls.values()) == [2] * 7


def test_a_grader_that_promptfoo_cannot_reach_is_an_outage(project, env):
    grader = {"config": {"apiBaseUrl": "http://127.0.0.1:1", "apiKey": "unused", "maxRetries": 0}}
    kinds = {"llm-rubric": "openai:chat:a", "not-llm-rubric": "openai:chat:a", "similar": "openai:embedding:a"}
    tests = [{"assert": [{"type": kind, "value": "x", "provider": grader | {"id": by}}]} for kind, by in kinds.items()]
    project.write("promptfooconfig.json", {"prompts": ["hi"], "providers": ["echo"], "tests": tests})
    done = project.run("--config", "promptfooconfig.json", "--retries", 0, env=env)
    assert (done.code, done.results["counts"]["infrastructure_failure"]) == (3, 3)


def test_deepeval_gives_a_result_for_each_failed_metric_and_none_for_a_dead_judge(project, env):
    shutil.copy(ROOT / "tests/interop/suites/deepeval/metrics.py", project.folder)
    project.config({"evals": [{"id": "q", "pytest": "metrics.py"}]})
    done = project.run(env=env | {"IGNORE_DEEPEVAL_ERRORS": "1"})
    assert {case.partition("::test_")[2]: disposition for case, disposition in done.dispositions.items()} == {
        "two_metrics_fail": "behavior_failure",
        "the_judge_is_down": "infrastructure_failure",
        "one_fails_while_the_judge_is_down": "behavior_failure",
        "a_trace_passes": "passed",
        "a_trace_fails": "behavior_failure",
    }
    checks = done.attempts[0]["checks"]
    assert [check["expected"] for check in checks] == ["tone of at least 0.5", "facts of at least 0.5"]
    assert "also failed: facts of at least 0.5" in done.file("report.html")
    assert not any("~" in check["id"] for check in checks)


def test_xdist_and_reruns_report_each_test_once(project, env):
    tests = """
        import os, pytest
        def test_fails(): assert False
        def test_dies(): os._exit(1)
        @pytest.mark.flaky(reruns=1)
        def test_passes(record_property):
            record_property("quality", 4)
            assert os.path.exists("seen") or not open("seen", "w")
    """
    project.write("test_a.py", tests)
    project.config({"evals": [{"id": "q", "pytest": "test_a.py -n 2 -p no:deepeval"}], "retries": 0})
    done = project.run(env=env)
    assert list(done.dispositions.values()) == ["behavior_failure", "infrastructure_failure", "passed"]
    assert "quality&nbsp;4" in done.summary


def test_promptfoos_own_repeat_multiplies_ours(project, env):
    project.write("suite.yaml", {"prompts": ["hi"], "providers": ["echo"], "evaluateOptions": {"repeat": 2}})
    done = project.run("--config", "suite.yaml", "--repeats", 3, env=env)
    assert (done.code, [case["passes"] for case in done.results["cases"]]) == (0, [3, 3])


def test_promptfoo_is_compared_with_the_refs_own_prompt(project, agent, env):
    request = {"url": "{{ env.MODEL_URL }}", "method": "POST", "body": {"messages": [{"content": "{{ prompt }}"}]}}
    config = {
        "prompts": ["file://prompt.txt"],
        "providers": [{"id": "http", "config": request | {"transformResponse": "json.choices[0].message.content"}}],
        "tests": [
            {"description": word, "assert": [{"type": "contains", "value": word}]} for word in ("30", "nine", "free")
        ],
    }
    project.write("promptfooconfig.yaml", config)
    project.write("prompt.txt", "From nine. Refunds within 30 days.")
    project.write(".gitignore", "node_modules\nevalgate-results\n.promptfoo")
    project.config({"evals": [{"id": "shop", **EVALS["promptfoo"]}], "gate": {"mode": "regression"}})
    commit(project)
    agent.reply = str

    project.write("prompt.txt", "From nine. Refunds within 30 days. Thanks!")
    harmless = project.run("--baseline-ref", "main", env=env)
    assert harmless.code == 0, harmless.log
    project.write("prompt.txt", "From nine. Refunds within 3 days.")
    worse = project.run("--baseline-ref", "main", env=env)
    assert worse.code == 1, worse.log
    assert changes(worse) == {"shop/30": "regressed", "shop/nine": "unchanged", "shop/free": "unchanged"}
