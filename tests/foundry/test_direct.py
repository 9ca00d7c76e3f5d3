"""Direct runs: evalgate calls the Foundry agent itself."""

from collections import Counter

from tests.fakes.foundry import refusal
from tests.fakes.foundry_items import WEATHER, Answer
from tests.fakes.server import Response
from tests.foundry.team import DIRECT, HOSTED, last_attempts

ANSWERS = {"contains": "question"}


def test_a_conversation_with_tools_is_timed_and_scored_turn_by_turn(team, foundry):
    foundry.reply = lambda message, _: Answer("Cold.", [("weather", {"city": "Oslo"})] if "Oslo" in message else [])
    turns = [
        {
            "send": "Oslo?",
            "tool_results": {"weather": -3},
            "assert": [{"called_tool": "weather"}, {"foundry": "tool_selection"}],
        },
        {
            "send": "Really?",
            "assert": [{"foundry": "task_completion"}, {"foundry": "coherence", "scope": "conversation"}],
        },
    ]
    run = team.write(target=DIRECT | {"agent": "support"}, evals=[{"id": "trip", "turns": turns}]).run()
    sent = [each.json for each in foundry.calls("POST", "/responses")]
    attempt, given = last_attempts(run)["trip"], dict(foundry.scored)
    assert run.code == 0
    assert [each["agent_reference"] for each in sent] == [
        {"type": "agent_reference", "name": "support", "version": "3"}
    ] * 3
    assert [each.get("previous_response_id") for each in sent] == [None, *list(foundry.responses)[:2]]
    assert (attempt["target"]["location"], attempt["target"]["latency_source"]) == ("support:3", "client")
    assert all(turn["latency_s"] > 0 for turn in attempt["turns"])
    assert given["tool_selection"]["tool_definitions"] == [WEATHER]
    history = ["user", "assistant", "tool", "assistant", "user"]
    assert [message["role"] for message in given["task_completion"]["query"]] == history
    assert [message["role"] for message in given["coherence"]["messages"]] == [*history, "assistant"]
    assert [each.request.get("evaluation_level") for each in foundry.runs].count("conversation") == 1


def test_a_hosted_agent_is_called_at_its_own_endpoint(team, foundry):
    foundry.agents["support"]["3"] = HOSTED
    assert team.write(ANSWERS, target=DIRECT | {"system": "Be brief."}).run().code == 0
    (request,) = foundry.calls("POST", "/agents/support/endpoint/protocols/openai/responses")
    assert request.headers["Foundry-Features"]
    assert [each["role"] for each in request.json["input"]] == ["developer", "user"]


def test_a_hosted_agent_is_pinned_by_a_session_for_each_conversation(team, foundry):
    foundry.agents["support"] = dict.fromkeys("37", HOSTED)
    foundry.reply = lambda _, target: target
    each = {"turns": [{"send": "a"}, {"send": "b"}]}
    assert team.write({"equals": "support:3"}, rows=2, target=DIRECT, each=each).run().code == 0
    sent = Counter(each.json["agent_session_id"] for each in foundry.calls("POST", "/responses"))
    assert (list(sent.values()), foundry.sessions) == ([2, 2], {})


def test_a_session_of_another_version_is_no_evidence(team, foundry):
    foundry.agents["support"]["3"] = HOSTED
    other = {"version_indicator": {"agent_version": "7"}}
    foundry.fail("POST", "/sessions", lambda answer: Response(answer().body | other))
    run = team.write(ANSWERS, target=DIRECT).run()
    assert (run.code, foundry.responses, foundry.sessions) == (3, {}, {})


def test_a_session_in_the_body_cannot_undo_the_pin(team, foundry):
    foundry.agents["support"]["3"] = HOSTED
    assert team.write(ANSWERS, target=DIRECT | {"body": {"agent_session_id": "mine"}}).run().code == 2


def test_a_model_deployment(team, foundry):
    assert team.write(ANSWERS, target={"protocol": "foundry", "model": "small"}).run().code == 0
    assert [each.json["model"] for each in foundry.server.requests] == ["small"]


def test_an_answer_from_another_version_is_no_evidence(team, foundry):
    foundry.fail("POST", "/responses", lambda answer: Response(answer().body | {"agent_reference": {"version": "2"}}))
    run = team.write(ANSWERS, target=DIRECT).run()
    assert run.code == 3
    assert "another version than support:3" in run.summary


def test_a_refused_call_names_the_role(team, foundry):
    foundry.fail("POST", "/responses", refusal(403, "PermissionDenied", "no data action"))
    run = team.write(ANSWERS, target=DIRECT).run()
    assert run.code == 3
    assert "Foundry User" in run.summary
