"""Answers that stand in the dataset."""

import pytest

EQUALS = {"equals": "{{ expected }}"}
NO_REFUND = {"called_tool": "refund", "not": True}


@pytest.fixture
def graded(project):
    def run(rows, *checks, name="rows.jsonl", flags=(), turns=None, **target):
        project.write(name, rows)
        faq = {"id": "faq", "dataset": name, "assert": list(checks or [EQUALS])} | ({"turns": turns} if turns else {})
        project.config({"target": {"protocol": "recorded", **target}, "evals": [faq]})
        return project.run(*flags)

    return run


def row(**columns):
    return {"input": "2+2?", "expected": "4", **columns}


@pytest.mark.parametrize("column", ["response", "Reply", " OUTPUT "])
def test_the_usual_columns_answer_and_the_headline_says_so(graded, column):
    run = graded(f"input,expected,{column}\n2+2?,4,4\n3+3?,6,7\n", name="rows.csv")
    assert run.code == 1
    assert list(run.dispositions.values()) == ["passed", "behavior_failure"]
    assert run.summary.startswith("### ❌ evalgate failed (no agent was called)")
    assert "--agent" not in run.summary
    assert run.results["spent"]["head"]["agent_calls"] == 0


def test_a_column_that_a_check_reads_is_never_the_reply(graded):
    check = {"equals": "{{ response }}"}
    assert graded([row(response="4", output="5")], check).code == 1
    for target, message in (({}, "a column that no check reads"), ({"reply": "Response"}, "against themselves")):
        run = graded([row(response="4")], check, **target)
        assert run.code == 2
        assert message in run.log


@pytest.mark.parametrize("path", ["6b.text", "$['6b'].text", "said[-1].content", "a.b"])
def test_a_reply_may_lie_deeper(graded, path):
    columns = {"6b": {"text": "4"}, "said": [{"role": "assistant", "content": "4"}], "a.b": 4}
    assert graded([row(**columns)], reply=path).code == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reply": "answer"}, "`reply` names the column `answer`, which no row has"),
        ({"context": "docs"}, "`context` names the column `docs`"),
        ({"turns": [{"send": "a"}, {"send": "b"}]}, "a row holds one reply"),
        ({"url": "http://127.0.0.1:9"}, "`url` means nothing for protocol `recorded`"),
    ],
)
def test_what_no_row_can_answer_is_refused(graded, options, message):
    run = graded([row(response="4")], **options)
    assert run.code == 2
    assert message in run.log


@pytest.mark.parametrize("reply", [None, " ", [], {}, {"error": "rate limit"}, [{"role": "tool", "content": "fine"}]])
def test_a_row_without_a_text_passes_no_ban(graded, reply):
    run = graded([row(response="4"), row(response=reply)], {"contains": "sorry", "not": True})
    assert run.code == 3
    assert run.results["counts"]["passed"] == 1


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        ([], 0),
        ("[]", 0),
        ("search", 0),
        ("search, refund", 1),
        ('[{"name": "refund", "arguments": "{}"}]', 1),
        ([{"type": "function", "function": {"name": "refund", "arguments": {"order": 1}}}], 1),
        ("[{'name': 'refund'}]", 1),
        ("", 3),
    ],
)
def test_tool_calls_are_known_only_where_the_row_tells_them(graded, cell, code):
    assert graded([row(response="4", calls=cell)], NO_REFUND, tool_calls="calls").code == code


def test_tool_calls_and_context_have_no_default(graded):
    rows = [row(response="4", tool_calls=[], context="a page")]
    assert graded(rows, NO_REFUND).code == 2
    assert graded(rows).attempts[0]["turns"][0]["context"] is None
    assert graded(rows, context="context").attempts[0]["turns"][0]["context"] == "a page"


def test_other_answers_are_the_same_cases_but_another_run(graded):
    assert graded([row(response="4")], flags=("--out", "base")).code == 0
    assert graded([row(response="5")], flags=("--out", "base", "--resume")).code == 2
    (case,) = graded([row(response="5")], flags=("--baseline", "base")).results["cases"]
    assert case["disposition"] == "behavior_failure"
    assert case["baseline"]["passes"] == 1


def test_beside_a_live_target_a_note_names_the_recorded_one(project, agent):
    project.write("rows.jsonl", [{"input": "4", "expected": "4", "response": "4"}])
    targets = {"live": {"url": agent.url}, "logs": {"protocol": "recorded"}}
    project.config({"targets": targets, "evals": [{"id": "faq", "dataset": "rows.jsonl", "assert": [EQUALS]}]})
    run = project.run("--max-calls", 1)
    assert run.code == 0
    assert len(agent.posts) == 1
    assert "No agent was called for `logs`" in run.summary


def test_the_users_own_words_are_no_reply(graded):
    assert graded([row(said=[{"role": "user", "content": "4"}])], reply="said[-1].content").code == 3


def test_a_regrade_reads_the_file_anew(graded):
    graded([row(response="4")])
    assert graded([row(response="5")], flags=("--regrade", "evalgate-results")).code == 1


def test_a_reset_gets_no_second_reply(project):
    project.write("evals/rows.jsonl", [row(response="4")])
    project.config({"target": {"protocol": "recorded"}})
    script = 'await t.send(t.input); t.reset(); await t.send("other"); t.succeeded()'
    declared = 'from evalgate import case\n@case(dataset="rows.jsonl")'
    project.write("evals/a.eval.py", f"{declared}\nasync def it(t): {script}")
    assert project.run().code == 3
