"""Suites on the real promptfoo, which takes seconds to start. test_promptfoo_suites.py runs these."""

import json
from collections import Counter

import pytest

from tests.external.test_released import assert_unchanged
from tests.fakes.server import Response, Server
from tests.interop.parts import installed
from tests.repository import changes, commit

RIGHT = [{"type": "equals", "value": "right"}]
# It logs each call, and answers with the expression in ANSWER.
PROVIDER = """
    const fs = require("fs");
    const asked = [];
    fs.appendFileSync("starts", "started\\n");
    module.exports = class {
      id() { return "shop"; }
      async callApi(prompt, { vars }) {
        asked.push(prompt);
        fs.appendFileSync("calls", `${prompt}\\n`);
        return { output: eval(process.env.ANSWER) };
      }
    };
"""


@pytest.fixture
def env(project):
    part = installed("suites")
    (project.folder / "node_modules").symlink_to(part / "node_modules")
    project.write("provider.js", PROVIDER)
    return {"PATH": f"{part}/python/bin:{part}/node/bin:/usr/bin:/bin", "HOME": str(project.folder)}


def write_suite(project, tests, gate=None, **settings):
    suite = {"prompts": ["{{q}}"], "providers": ["file://provider.js"], "tests": tests}
    project.write("suite.yaml", suite | settings)
    project.config({"evals": [{"id": "p", "promptfoo": "suite.yaml"}], "gate": gate or {}})


def taken(project, name):
    """How often each line is in this file, which then starts anew."""
    path = project.folder / name
    lines = Counter(path.read_text().splitlines())
    path.unlink()
    return lines


def test_extra_trials_run_the_very_tests_that_failed_and_the_configs_settings_count(project, env):
    no_leak = [{"type": "not-contains", "value": "{{password}}"}]
    scored = {"assert": [RIGHT[0] | {"metric": "right"}], "assertScoringFunction": "file://score.js"}
    tests = [
        {"description": "login", "vars": {"q": "login", "password": "kept"}, "assert": no_leak},
        {"description": "login", "vars": {"q": "login", "password": "hunter2"}, "assert": no_leak},
        {"description": "list", "vars": {"q": ["one", "two"]}, "threshold": 0, **scored},
        {"description": "fine", "vars": {"q": "fine"}, "assert": RIGHT},
    ]
    project.write("score.js", "module.exports = ({ right }) => ({ pass: right === 1, score: right, reason: 'scored' })")
    project.write(".env", "PROMPTFOO_PASS_RATE_THRESHOLD=80")
    settings = {"outputPath": "own.json", "derivedMetrics": [{"name": "tens", "value": "right * 10"}]}
    write_suite(project, tests, {"thresholds": {"tens": "==20"}}, **settings)
    base = project.run("--repeats", 8, "--out", "base", env=env | {"ANSWER": "'right'"})
    assert base.code == 0, base.log
    assert "set `gate.min_pass_rate` to 0.8" in base.log
    assert taken(project, "starts").total() == 2
    taken(project, "calls")

    write_suite(project, tests, {"mode": "regression", "false_alarm": 0.2}, **settings)
    answer = "({ login: 'It is hunter2', two: 'wrong' })[prompt] ?? 'right'"
    done = project.run("--baseline", "base", env=env | {"ANSWER": answer})
    regressed = [case for case in done.results["cases"] if case["change"] == "regressed"]
    calls = taken(project, "calls")
    assert done.code == 1, done.log
    assert [case["id"].partition(" #")[0] for case in regressed] == ["p/login~2", "p/list"]
    assert [case["passes"] for case in regressed] == [0, 0]
    assert calls["two"] == regressed[1]["trials"]
    assert calls["fine"] < calls["two"]
    assert calls["one"] == calls["fine"]
    assert len(json.loads((project.folder / "own.json").read_text())["results"]["results"]) == 5


def test_a_test_that_fails_only_after_another_is_tried_again_in_the_suite(project, env):
    tests = [{"description": word, "vars": {"q": word}, "assert": RIGHT} for word in ("french", "hours")]
    write_suite(project, tests, {"mode": "regression", "max_extra_trials": 2})
    project.write("reads.js", "process.env.EVALGATE_URL")
    answer = (
        "process.env.EVALGATE_URL.endsWith('head') && prompt == 'hours' && asked.includes('french') ? 'non' : 'right'"
    )
    urls = ("--url", "http://127.0.0.1:9/head", "--baseline-url", "http://127.0.0.1:9/base")
    done = project.run(*urls, env=env | {"ANSWER": answer})
    hours = done.results["cases"][1]
    assert hours["trials"] > 1
    assert hours["passes"] == 0


def test_a_check_that_crashed_or_an_error_page_is_no_verdict(project, env):
    project.write("check.py", "def get_assert(output, context): raise ConnectionError('503')")
    project.write("check.js", "module.exports = async () => { throw new Error('503') }")
    project.write("score.js", "module.exports = () => { throw new Error('a bug') }")
    with Server(lambda request: Response({"error": "busy"}, 503)) as down:
        ollama = {"provider": "ollama:embeddings:small"}
        could_not_run = {
            "python": {"assert": [{"type": "python", "value": "context['missing']"}]},
            "python file": {"assert": [{"type": "python", "value": "file://check.py"}]},
            "javascript": {"assert": [{"type": "not-javascript", "value": "missing.length"}]},
            "javascript file": {"assert": [{"type": "javascript", "value": "file://check.js"}]},
            "in a set": {"assert": [{"type": "assert-set", "assert": [{"type": "javascript", "value": "missing"}]}]},
            "scoring": {"assert": RIGHT, "assertScoringFunction": "file://score.js"},
            "embeddings": {"assert": [{"type": "similar", "value": "x", **ollama}]},
            "embeddings of a list": {"assert": [{"type": "similar", "value": ["x", "y"], **ollama}]},
            "transform": {"assert": RIGHT, "options": {"transform": "JSON.parse(output).answer"}},
            "error page": {
                "provider": {"id": "http", "config": {"url": down.url, "method": "GET", "maxRetries": 0}},
                "assert": [{"type": "not-contains", "value": "secret"}],
            },
        }
        failed = {
            "false": {"assert": [{"type": "javascript", "value": "output === 'Python code execution failed: '"}]},
            "assert": {"assert": [{"type": "python", "value": "x = 1\nassert 'wrong' in output\nreturn True"}]},
            "node's assert": {"assert": [{"type": "javascript", "value": "file://asserts.js"}]},
        }
        passed = {"only measures": {"assert": [*RIGHT, {"type": "javascript", "value": "missing", "weight": 0}]}}
        project.write("asserts.js", "module.exports = (output) => require('assert').strictEqual(output, 'other')")
        tests = [{"description": name, **test} for name, test in (could_not_run | failed | passed).items()]
        write_suite(project, tests, prompts=["hi"])
        done = project.run(env=env | {"ANSWER": "'right'", "OLLAMA_BASE_URL": down.url})
    assert done.dispositions == {
        **{f"p/{name}": "infrastructure_failure" for name in could_not_run},
        **{f"p/{name}": "behavior_failure" for name in failed},
        **{f"p/{name}": "passed" for name in passed},
    }


def test_a_filter_on_a_test_with_no_description_makes_one_call(project, env):
    tests = [{"vars": {"q": ["a", "b"]}}, {"vars": {"q": "c"}}]
    write_suite(project, tests, prompts=["Say {{q}}", "Tell {{q}}"], defaultTest={"assert": RIGHT})
    done = project.run("--filter", "p/#ba268833 [prompt 2]", env=env | {"ANSWER": "'wrong'"})
    assert done.code == 1, done.log
    assert taken(project, "calls") == {"Tell b": 1}


def test_a_reply_that_is_no_longer_json_for_a_transform_is_not_put_down_to_chance(project, env):
    tests = [{"description": f"q{number}", "vars": {"q": f"q{number}"}, "assert": RIGHT} for number in range(10)]
    gate = {"mode": "regression", "max_infrastructure_rate": 0.1}
    write_suite(project, tests, gate, defaultTest={"options": {"transform": "JSON.parse(output)"}})
    project.run("--out", "base", env=env | {"ANSWER": "JSON.stringify('right')"})
    done = project.run("--baseline", "base", env=env | {"ANSWER": "prompt == 'q3' ? 'Hi!' : JSON.stringify('right')"})
    assert done.code == 3, done.log
    assert done.dispositions["p/q3"] == "infrastructure_failure"


def test_a_known_failure_keeps_its_match_beside_a_new_row_provider_and_system_prompt(project, env):
    def write(rows, system, providers):
        project.write("rows.csv", "q,__expected\n" + "".join(f"{row},contains: e\n" for row in rows))
        default = {"vars": {"system": system}}
        write_suite(project, "file://rows.csv", {"mode": "regression"}, defaultTest=default, providers=providers)

    write(["known", "fine"], "Be kind", ["echo"])
    project.run("--repeats", 5, "--out", "base", env=env)
    write(["new", "known", "fine"], "Be nice", ["file://provider.js", "echo"])
    done = project.run("--baseline", "base", env=env | {"ANSWER": "'yes'"})
    assert done.code == 0, done.log
    assert changes(done)["p/Row #2 [echo]"] == "unchanged"
    assert done.dispositions["p/Row #2 [echo]"] == "behavior_failure"


def test_a_weakened_answer_in_a_file_edits_its_case(project, env):
    test = {"description": "refund", "vars": {"q": "within 30 days", "gold": "file://gold.txt"}}
    write_suite(project, [test | {"assert": [{"type": "contains", "value": "{{gold}}"}]}], providers=["echo"])
    project.write("gold.txt", "30 days")
    project.run("--out", "base", env=env)
    project.write("gold.txt", "days")
    assert project.run("--baseline", "base", env=env).results["suite_changes"]["edited"] == ["p/refund"]


def test_a_config_in_a_folder_runs_from_the_root_on_both_sides(project, env):
    suite = {"prompts": ["hi"], "providers": ["file://../provider.js"], "tests": [{"assert": RIGHT}]}
    project.write("evals/promptfooconfig.yaml", suite)
    project.write(".env", "ANSWER=fs.readFileSync('reply', 'utf8')")
    project.write(".gitignore", "node_modules\nevalgate-results\n.*\ncalls\nstarts")
    project.write("reply", "right")
    commit(project)
    project.write("reply", "wrong")
    done = project.run("--config", "evals/promptfooconfig.yaml", "--baseline-ref", "main", env=env)
    [case] = done.results["cases"]
    assert case["disposition"] == "behavior_failure", done.log
    assert case["baseline"]["passes"] > 0
    assert f"It ran in `{project.folder}`" in done.log


def test_a_released_baseline_still_matches(project, env):
    assert_unchanged(project, "promptfoo.yml", "promptfoo", env)


def test_a_mistake_in_the_config_is_shown(project, env):
    write_suite(project, [])
    project.write("suite.yaml", "prompts: [hi]\ntests:\n  - vars: {a: 1\n  - x\n" + "# a long config\n" * 100)
    done = project.run(env=env)
    assert done.code == 3
    assert "deficient indentation (4:3)" in done.log
