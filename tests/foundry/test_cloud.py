"""Cloud runs: Foundry calls the agent, and each row becomes a record like any other."""

import json

import pytest

from tests.fakes.foundry_items import NO_ROLE, Answer
from tests.foundry.team import CLOUD, COHERENT, last_attempts


def test_the_only_failing_row_is_found_on_the_third_page(team, foundry):
    def on_third_page(run):
        run.items[-1]["results"][0]["score"] = 2
        run.status = "completed"

    foundry.advance = on_third_page
    run = team.write(rows=205).run()
    (remote,) = foundry.runs
    failing = remote.items[-1]["datasource_item"]["case_id"]
    assert run.code == 1
    assert [case for case, disposition in run.dispositions.items() if disposition != "passed"] == [failing]
    assert len(foundry.calls("GET", "output_items")) == 3
    assert failing in run.summary
    assert remote.url in run.summary
    assert remote.url in run.file("report.html")
    assert len(run.file(f"foundry/{remote.id}.jsonl").splitlines()) == 205


def test_shuffled_rows_keep_their_answers_and_meet_local_checks(team, foundry):
    foundry.reply = lambda message, _: "wrong" if message == "question 3" else message
    run = team.write(COHERENT, {"equals": "{{ query }}"}, rows=6).run()
    assert run.code == 1
    assert [case for case, disposition in run.dispositions.items() if disposition != "passed"] == ["faq/q3"]
    assert last_attempts(run)["faq/q1"]["turns"][0]["reply"] == "question 1"
    assert foundry.runs[0].source["target"] == {"type": "azure_ai_agent", "name": "support", "version": "3"}
    assert run.manifest["remote_runs"] == []


def test_rows_without_our_column_are_joined_by_position(team, foundry):
    foundry.reshape = lambda item: (
        item | {"datasource_item": {"sample.output_text": item["datasource_item"]["sample.output_text"]}}
    )
    assert team.write({"equals": "{{ query }}"}, rows=6).run().code == 0


def test_an_identity_that_may_only_run_evals_is_enough(team, foundry):
    assert team.write(sync="auto").run().code == 0
    assert {each.method for each in foundry.server.requests if "/agents" in each.path} == {"GET"}


def test_a_missing_row_is_inconclusive(team, foundry):
    foundry.reshape = lambda item: None if item["datasource_item_id"] == 1 else item
    run = team.write(rows=3).run()
    assert run.code == 3
    assert run.dispositions == {"faq/q0": "passed", "faq/q1": "infrastructure_failure", "faq/q2": "passed"}
    assert "no row for this case" in run.summary


def test_a_crashed_agent_is_inconclusive_though_its_empty_answer_was_scored(team, foundry):
    foundry.reply = lambda message, _: Answer(crashed=True)
    run = team.write(COHERENT, {"contains": "x", "not": True}).run()
    (attempt,) = run.attempts
    assert run.code == 3
    assert attempt["checks"] == []
    assert "TARGET_INVOCATION_FAILED" in attempt["fault"]["detail"]


def test_null_scores_for_want_of_a_role_quote_the_service_and_name_the_role(team, foundry):
    foundry.score = lambda *_: NO_ROLE
    run = team.write(rows=3).run()
    assert run.code == 3
    for text in (run.log, run.summary):
        assert "lacks the required data action" in text
        assert "Cognitive Services OpenAI User" in text


def test_null_scores_with_no_message_still_suggest_the_role(team, foundry):
    foundry.score = lambda *_: {"score": None, "passed": None, "label": None}
    run = team.write(rows=2).run()
    assert run.code == 3
    assert "Foundry User" in run.log


MESSAGES = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "no"}]
ITEM = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "it"}]}
ANSWERS = [
    ({"output": [*MESSAGES, {"role": "assistant", "content": "it"}]}, "it"),
    ({"output": [{"role": "assistant", "content": json.dumps(ITEM["content"])}]}, "it"),
    ({"output_items": [ITEM]}, "it"),
    ({"output_text": json.dumps([{"type": "thinking", "thinking": "Hm."}, *ITEM["content"]])}, "it"),
    ({"output": [{"role": "assistant", "content": [{"text": "Hm.", "thought": True}, {"text": "it"}]}]}, "it"),
    ({"output_items": json.dumps([*MESSAGES, ITEM])}, "it"),
    ({"output_text": "it", "output": []}, "it"),
    ({"output_text": json.dumps([{"annotations": [], "text": "it", "type": "output_text"}])}, "it"),
    ({"output_text": '[{"text": "own JSON", "id": 1}]'}, '[{"text": "own JSON", "id": 1}]'),
    ({"output_text": ""}, ""),
    ({"output": []}, None),
    ({"output": [{"role": "user", "content": "only the question"}]}, None),
    ({"output_text": "it", "usage": "many"}, None),
]


def test_the_answer_is_found_wherever_it_is(team, foundry):
    foundry.reshape = lambda item: item | {"datasource_item": {}, "sample": ANSWERS[item["datasource_item_id"]][0]}
    attempts = last_attempts(team.write(rows=len(ANSWERS)).run())
    found = [attempts[f"faq/q{number}"] for number in range(len(ANSWERS))]
    assert [None if each["fault"] else each["turns"][0]["reply"] for each in found] == [text for _, text in ANSWERS]


@pytest.mark.parametrize("status", ["pass", "fail", "failed", "error"])
def test_an_items_status_is_not_the_verdict(team, foundry, status):
    foundry.score = lambda *_: 2 if status == "pass" else 5
    foundry.reshape = lambda item: item | {"status": status}
    assert team.write().run().code == (1 if status == "pass" else 0)


def test_a_ban_does_not_pass_on_calls_and_a_part_that_is_not_read(team, foundry):
    content = [{"type": "tool_call", "name": "look"}, {"type": "card", "body": "forbidden"}]
    sample = {"output": [{"role": "assistant", "content": content}]}

    def reshape(item):
        echo = {name: value for name, value in item["datasource_item"].items() if not name.startswith("sample.")}
        return item | {"datasource_item": echo, "sample": sample}

    foundry.reshape = reshape
    run = team.write({"contains": "forbidden", "not": True}).run()
    assert run.code == 3
    assert "protocol does not read" in run.log


def test_tool_checks_see_the_agents_calls_and_never_pass_without_a_trace(team, foundry):
    def reshape(item):
        if item["datasource_item_id"]:
            del item["datasource_item"]["sample.output_items"]
        if item["datasource_item_id"] == 1:
            item["datasource_item"]["sample.tool_calls"] = [{"name": "weather", "arguments": '{"city": "Oslo"}'}]
        return item

    foundry.reply = lambda *_: Answer("Cold.", [("weather", {"city": "Oslo"})])
    foundry.reshape = reshape
    run = team.write({"called_tool": "weather", "with": {"city": "Oslo"}}, rows=3).run()
    assert run.dispositions == {"faq/q0": "passed", "faq/q1": "passed", "faq/q2": "infrastructure_failure"}
    assert last_attempts(run)["faq/q0"]["turns"][0]["tool_calls"][0]["result"] == "done"


def test_latency_is_labelled_as_foundrys_own_and_is_never_made_up(team, foundry):
    team.write(gate={"thresholds": {"latency_p95_s": "<=2"}})
    assert team.run().code == 3
    extras = {"latency_ms": 1500, "usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    foundry.reshape = lambda item: item | {"sample": extras}
    run = team.run()
    (attempt,) = run.attempts
    assert run.code == 0
    assert (attempt["turns"][0]["latency_s"], attempt["turns"][0]["usage"]["input_tokens"]) == (1.5, 7)
    assert attempt["target"]["latency_source"] == "foundry"
    assert "Foundry's own" in run.summary


def test_a_model_deployment_takes_a_system_prompt_and_sampling_parameters(team, foundry):
    model = {"protocol": "foundry", "model": "small", "execution": "cloud", "system": "Be {{brief}}."}
    assert team.write(target=model | {"body": {"max_completion_tokens": 9}}).run().code == 0
    (run,) = foundry.runs
    sampling = {"max_completion_tokens": 9}
    assert run.source["target"] == {"type": "azure_ai_model", "model": "small", "sampling_params": sampling}
    assert [each["role"] for each in run.source["input_messages"]["template"]] == ["system", "user"]
    assert run.rows[0]["evalgate_system"] == "Be {{brief}}."


def test_a_hosted_agent_on_the_invocations_protocol_gets_its_own_body(team, foundry):
    foundry.agents["support"]["3"] = {"kind": "hosted", "protocol_versions": [{"protocol": "invocations"}]}
    assert team.write(target=CLOUD | {"body": {"ask": "{{ message }}"}}).run().code == 0
    assert foundry.runs[0].source["input_messages"] == {"ask": "{{item.query}}"}
    direct = team.write(target=CLOUD | {"execution": "direct"}).run()
    assert direct.code == 2
    assert "execution: cloud" in direct.log


def test_an_answer_from_another_version_is_no_evidence(team, foundry):
    foundry.reshape = lambda item: item | {"datasource_item": item["datasource_item"] | {"agent_version": "2"}}
    assert team.write().run().code == 3


def test_the_run_bears_its_name_in_the_portal(team, foundry):
    team.write().run("--name", "nightly", env={"GITHUB_SHA": "abcdef0123456789"})
    team.write(foundry={"name": "Release gate", "dataset_sync": "inline"}).run()
    assert [run.request["name"] for run in foundry.runs] == ["nightly abcdef0", "Release gate"]


def test_the_judge_can_be_a_deployment_of_the_project(team, foundry):
    run = team.write({"closed_qa": "Is polite."}, rows=3).run()
    assert run.code == 0
    assert [each.json["model"] for each in foundry.calls("POST", "chat/completions")] == ["grader"] * 3


def test_repeats_and_evals_with_the_same_checks_share_a_run(team, foundry):
    evals = [{"id": name, "send": "Hi", "assert": [COHERENT]} for name in ("one", "two")]
    run = team.write(evals=[*evals, evals[0] | {"id": "later", "skip": "not yet"}]).run("--repeats", 3)
    assert [len(each.rows) for each in foundry.runs] == [6]
    assert [(case["trials"], case["disposition"]) for case in run.results["cases"]] == [
        (3, "passed"),
        (3, "passed"),
        (0, "skipped"),
    ]


def test_the_budget_is_checked_before_a_run_starts(team, foundry):
    run = team.write(rows=5).run("--max-calls", 4)
    assert (run.code, foundry.runs) == (3, [])
    assert "max_calls" in run.log


def test_a_private_run_keeps_no_conversation(team, foundry):
    foundry.score = lambda _, inputs: NO_ROLE | {"sample": {"error": {"code": "Forbidden", "message": inputs["query"]}}}
    run = team.write(rows=[{"id": "a", "query": "my secret illness"}], report={"private": True}).run()
    assert run.code == 3
    assert "illness" not in run.everything
    assert "Foundry User" in run.log
    assert not (run.out / "foundry").exists()
