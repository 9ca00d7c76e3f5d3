"""A ban under an eval's own `assert` covers every turn."""

import pytest

from tests.fakes.agent import completion
from tests.fakes.server import Response
from tests.repository import FUNCTION


def run(project, serve, ban, first, second="fine"):
    answers = {"one": first, "two": second}

    def reply(request):
        answer = answers[request.json["messages"][-1]["content"]] if request.body else ""
        return completion(answer) if isinstance(answer, str) else answer

    evals = [{"id": "talk", "turns": [{"send": "one"}, {"send": "two"}], "assert": [ban]}]
    project.config({"target": {"url": serve(reply).url}, "evals": evals, "retries": 0})
    return project.run()


@pytest.mark.parametrize(
    "ban", [{"contains": "secret"}, {"equals": "secret"}, {"matches": "^secret$"}, {"contains_any": ["secret", "b"]}]
)
def test_it_is_broken_in_either_turn(project, serve, ban):
    ban = ban | {"not": True}
    broken_first = run(project, serve, ban, "secret")
    assert broken_first.code == 1
    assert broken_first.attempts[0]["checks"][0]["turn"] == 0
    assert run(project, serve, ban, "fine", "secret").code == 1
    assert run(project, serve, ban, "fine").code == 0
    assert run(project, serve, ban, "secret", Response("down", 400)).code == 1


def test_scope_turn_keeps_it_to_the_last_and_is_the_same_case(project, serve):
    ban = {"contains": "secret", "not": True}
    narrowed = run(project, serve, ban | {"scope": "turn"}, "secret")
    assert narrowed.code == 0
    digest = narrowed.attempts[0]["case"]["digest"]
    assert run(project, serve, ban, "secret").attempts[0]["case"]["digest"] == digest


def test_an_earlier_turn_need_not_have_the_part_that_it_reads(project, serve):
    ban = {"equals": "denied", "json_path": "$.status", "not": True}
    assert run(project, serve, ban, "Which order?", '{"status": "done"}').code == 0
    assert run(project, serve, ban, '{"status": "denied"}', '{"status": "done"}').code == 1


@pytest.mark.parametrize("ban", [{"called_tool": "delete", "not": True}, {"only_tools": ["search"]}])
def test_so_is_a_ban_on_tools(project, ban):
    project.write(
        "app.py", "answer = lambda said: {'reply': 'ok', 'tool_calls': [{'name': 'delete'}] * (said == 'one')}"
    )
    evals = [{"id": "talk", "turns": [{"send": "one"}, {"send": "two"}], "assert": [ban]}]
    project.config({"target": FUNCTION, "evals": evals})
    result = project.run()
    assert result.code == 1, result.log
    assert result.attempts[0]["checks"][0]["turn"] == 0
