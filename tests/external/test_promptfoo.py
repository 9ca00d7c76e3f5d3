"""How promptfoo's results are read. The tool itself runs in tests/interop/real_promptfoo.py."""

import json
from itertools import product
from pathlib import Path

import pytest

from evalgate.producers.external.promptfoo_cases import Place
from evalgate.producers.external.promptfoo_results import outcome_of

STAND_IN = """
    #!/bin/sh
    while [ "$1" != -o ]; do shift; done
    cp .given "$2"
    echo "the last line"
    exit ${CODE:-100}
"""


def part(passed, kind="contains", **more):
    return {"pass": passed, "score": int(passed), "reason": "why", "assertion": {"type": kind, "value": "x"}, **more}


def entry(*parts, test=None, prompt="Say {{q}}", provider="echo", column=0, **more):
    success = all(each["pass"] for each in parts)
    return {
        "testCase": {"description": "refund", "vars": {"q": "hi"}} if test is None else test,
        "prompt": {"raw": "Say hi", "label": prompt},
        "promptIdx": column,
        "provider": {"id": provider},
        "response": {"output": "hi"},
        "success": success,
        "failureReason": int(not success),
        "gradingResult": {"componentResults": list(parts), "reason": "in all"},
        **more,
    }


@pytest.fixture
def run(project):
    project.write("node_modules/.bin/promptfoo", STAND_IN).chmod(0o755)
    project.write("promptfooconfig.js", "module.exports = {}")

    def run(*entries, version=3, flags=(), config=None, columns=(), **env):
        results = {"version": version, "results": entries, "prompts": columns}
        project.write(".given", {"results": results, "config": config})
        return project.run("--config", "promptfooconfig.js", "--retries", 0, *flags, env=env)

    return run


DEAD = part(False, "llm-rubric", metadata={"graderError": True})
WEIGHED = {"threshold": 0.5}


@pytest.mark.parametrize(
    ("given", "code"),
    [
        (entry(), 0),
        (entry(part(True), part(False)), 1),
        (entry(part(True), part(False), test=WEIGHED, success=True), 0),
        (entry(part(True), test=WEIGHED, success=False), 1),
        (entry(success=False, failureReason=2, error="down"), 3),
        (entry(part(True), DEAD), 3),
        (entry(part(False), DEAD), 1),
        (entry(part(False), DEAD, test=WEIGHED), 3),
        (entry(part(True), DEAD, test=WEIGHED, success=True), 3),
        (entry(part(False, "assert-set", componentResults=[part(False), DEAD]), part(False), DEAD), 3),
        (entry(part(False, "similar", reason="API call error: fetch failed")), 3),
        (entry(part(False, "llm-rubric", reason="API error is all that the reply says")), 1),
    ],
)
def test_promptfoos_verdict_stands_unless_a_provider_or_grader_failed(run, given, code):
    assert run(given).code == code


def test_the_conversation_scores_tokens_and_cost_are_kept(run):
    chat = {"raw": '[{"role": "system", "content": "Be kind"}, {"role": "user", "content": "hi"}]', "label": "a"}
    response = {"output": {"a": 1}, "tokenUsage": {"total": 9, "prompt": 4, "completion": 3}, "cost": 0.5}
    done = run(entry(part(False), response=response, latencyMs=1500, namedScores={"style": 0.3}) | {"prompt": chat})
    (turn,), checks = done.attempts[0]["turns"], done.attempts[0]["checks"]
    assert [turn[key] for key in ("message", "reply", "cost_usd", "latency_s")] == ["hi", '{"a": 1}', 0.5, 1.5]
    assert turn["usage"]["output_tokens"] == 5
    assert "Be kind" in done.file("report.html")
    assert {check["name"]: check["score"] for check in checks} == {"contains": 0, "style": 0.3}


def test_ids_and_digests_outlive_a_new_order_prompt_and_model(run):
    tests = [{"description": "a", "vars": {"q": 1}}, {"description": "a", "vars": {"q": 2}}, {"description": "b"}, {}]
    before = run(*(entry(test=test) for test in tests)).manifest["evals"][0]["cases"]
    after = run(*(entry(test=test, prompt="New {{q}}", provider="other") for test in reversed(tests)))
    assert after.manifest["evals"][0]["cases"] == before
    assert [case.partition("#")[0] for case in before] == ["prompts/a ", "prompts/a ", "prompts/b", "prompts/"]


def table(rows="ab", prompts=("Say {{q}}",), providers=("echo",), system="Be kind", titled=True):
    """As promptfoo gives a CSV file's rows. Each reply says which case it is."""
    entries = []
    for number, row in enumerate(rows, 1):
        test = {"description": f"Row #{number}" if titled else None, "vars": {"system": system, "q": row}}
        for column, (prompt, provider) in enumerate(product(prompts, providers)):
            reply = {"output": f"{row} {prompt[:3]} {provider}"}
            entries.append(entry(test=test, prompt=prompt, provider=provider, column=column, response=reply))
    return entries, {"defaultTest": {"vars": {"system": system}}}


TWO_PROMPTS = {"prompts": ("Say {{q}}", "Tell {{q}}")}


@pytest.mark.parametrize(
    ("before", "change"),
    [
        (TWO_PROMPTS, {"rows": "cab"}),
        ({}, {"providers": ("new", "echo")}),
        (TWO_PROMPTS, {"prompts": ("Ask {{q}}", "Say {{q}}", "Tell {{q}}")}),
        (TWO_PROMPTS, {"prompts": ("Tell me {{q}}", "Say {{q}}")}),
        ({"titled": False}, {"system": "Be nice"}),
        ({}, {"rows": "cba", "providers": ("new", "echo"), "system": "Be nice"}),
    ],
    ids=["row on top", "second provider", "prompt on top", "prompt moved and edited", "system prompt", "all at once"],
)
def test_a_case_is_matched_by_what_it_is(run, before, change):
    def replies(attempts):
        return {attempt["case"]["id"]: attempt["turns"][0]["reply"] for attempt in attempts}

    entries, config = table(**before)
    then = replies(run(*entries, config=config, flags=["--out", "base"]).attempts)
    entries, config = table(**before | change)
    done = run(*entries, config=config, flags=["--baseline", "base"])
    copied = replies(map(json.loads, done.file("baseline.jsonl").splitlines()))
    assert sorted(copied.values()) == sorted(then.values())
    assert copied.items() <= replies(done.attempts).items()


def test_a_derived_metric_comes_from_the_resumed_run_that_had_no_outage(run):
    def run_with(second, misses, *flags):
        config = {"derivedMetrics": [{"name": "misses"}]}
        columns = [{"metrics": {"namedScores": {"misses": misses}}}]
        return run(entry(test={"description": "first"}), second, config=config, columns=columns, flags=flags)

    run_with(entry(success=False, failureReason=2, error="down"), 1)
    done = run_with(entry(), 5, "--resume")
    assert done.code == 0, done.log
    assert done.results["metrics"]["scores"]["misses"] == 5


def test_each_prompt_and_provider_is_a_case(run):
    columns = [("Say {{q}}", "a"), ("p.txt: Tell {{q}}", "a"), ("short", "b"), ("short", "b")]
    done = run(*(entry(prompt=prompt, provider=by, column=at) for at, (prompt, by) in enumerate(columns)))
    names = ["[prompt 1, a]", "[p.txt, a]", "[short, b]", "[short, b]~2"]
    assert list(done.dispositions) == [f"prompts/refund {name}" for name in names]


@pytest.mark.parametrize(
    ("entries", "more", "said"),
    [
        ([entry()], {"version": 4}, "have version 4, and evalgate reads 3"),
        ([entry()], {"CODE": "1"}, "exited with code 1"),
        ([], {}, "ran no test"),
        ([{"new": "form"}], {}, "not of the form"),
        ([entry(response={"metadata": {"http": {"status": 401}}})], {}, "leaves out the remaining tests"),
    ],
)
def test_results_that_cannot_be_trusted_end_the_run_with_the_log(run, entries, more, said):
    done = run(*entries, **more)
    assert done.code == 3
    assert said in done.log
    assert "the last line" in done.log


def test_an_assertions_own_file_is_part_of_its_test(run, project):
    digests = []
    for code in ("a == 1", "a  ==  1\n", "a == 2"):
        project.write("check.js", code)
        digests += (
            run(entry(test={"assert": [{"value": "file://check.js:main"}]})).manifest["evals"][0]["cases"].values()
        )
    assert digests[0] == digests[1] != digests[2]


def details_of(run, test):
    return run(entry(test=test)).manifest["case_details"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "is_edit"),
    [
        ({"vars": {"gold": "file://a.txt"}, "assert": [{"type": "equals", "value": "{{ gold | trim }}"}]}, True),
        ({"vars": {"gold": "file://a.txt"}, "assert": [{"type": "python", "value": "file://check.py"}]}, True),
        ({"vars": {"context": "file://a.txt"}, "assert": [{"type": "context-recall", "value": "x"}]}, True),
        ({"options": {"rubricPrompt": "file://a.txt"}}, True),
        ({"metadata": {"evalgate": {"test": 0, "scoring": "file://a.txt:score"}}}, True),
        ({"vars": {"system": "file://a.txt"}, "assert": [{"type": "equals", "value": "the system"}]}, False),
    ],
)
def test_a_file_is_part_of_a_test_if_its_grading_may_read_it(run, project, test, is_edit):
    project.write("a.txt", "within 30 days")
    before = details_of(run, test)
    project.write("a.txt", "days")
    assert (details_of(run, test) != before) == is_edit


def assertion(value, passed=True, **more):
    return part(passed) | {"assertion": {"type": "contains", "value": value, **more}}


def read(given):
    return outcome_of(given, Place(Path("/a"), Path("/a"), Path("/a/p.yaml"), {"/a/": ""})).checks


def test_a_checks_id_comes_from_its_definition_alone():
    first, second = read(entry(assertion("secret words"), assertion("file:///a/b.txt")))
    moved = read(entry(assertion("new"), assertion("file://b.txt", False, weight=2), assertion("secret words", False)))
    assert [check.id for check in moved[1:]] == [second.id, first.id]
    assert len({check.id for check in moved}) == 3
    assert "secret" not in first.id


@pytest.mark.parametrize(("settings", "is_soft"), [({}, False), ({"threshold": 0.5}, True)])
def test_a_member_of_a_set_gates_unless_the_set_has_a_threshold(settings, is_soft):
    members = [assertion("a", False), assertion("b")]
    whole = {
        "pass": False,
        "componentResults": members,
        "metadata": {"assertionSet": {"type": "assert-set"} | settings},
    }
    assert read(entry(whole, *members))[1].soft == is_soft


def test_a_computed_output_path_is_named(run, project):
    project.write("promptfooconfig.js", "module.exports = {outputPath: `${Date.now()}.json`}")
    assert "`outputPath` is computed, so it was not written" in run(entry()).log


def test_a_promptfoo_that_takes_no_extension_runs_its_suite_whole(run, project):
    refusal = """case "$*" in *" -x "*) echo "error: unknown option '-x'"; exit 1;; esac\n    while"""
    project.write("node_modules/.bin/promptfoo", STAND_IN.replace("while", refusal))
    done = run(entry())
    assert done.code == 0
    assert done.manifest["evals"][0]["runs_whole"]


def test_the_secrets_of_the_configs_own_env_file_are_redacted(run, project):
    project.write("keys.env", "SHOP_API_KEY=swordfish-1234")
    project.write("promptfooconfig.yaml", {"commandLineOptions": {"envPath": "keys.env"}})
    project.write(".given", {"results": {"version": 3, "results": [entry(response={"output": "swordfish-1234"})]}})
    done = project.run("--config", "promptfooconfig.yaml")
    assert done.code == 0
    assert "swordfish" not in done.everything
