"""How promptfoo's results are read. The tool itself runs in tests/interop/test_suites.py."""

import pytest

STAND_IN = """
    #!/bin/sh
    while [ "$1" != -o ]; do shift; done
    cp given.json "$2"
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

    def run(*entries, version=3, **env):
        project.write("given.json", {"results": {"version": version, "results": entries}})
        return project.run("--config", "promptfooconfig.js", "--retries", 0, env=env)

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
