import pytest

from tests.fakes.server import sse
from tests.targets.samples import rpc

A2A = {"protocol": "a2a"}
CARD = "/.well-known/agent-card.json"


def message(text):
    return {"role": "agent", "contextId": "x1", "parts": [{"kind": "text", "text": text}]}


def task(state, remark=None, **artifacts):
    status = {"state": state} | ({"message": message(remark)} if remark else {})
    listed = [{"artifactId": key, "parts": [{"text": text}]} for key, text in artifacts.items()]
    return rpc({"kind": "task", "id": "k1", "contextId": "x1", "status": status, "artifacts": listed})


def test_the_card_gives_the_version_and_path_but_never_the_host(talk, serve):
    production = serve(lambda request: None)
    offers = [
        {"url": f"{production.url}/grpc", "protocolBinding": "GRPC", "protocolVersion": "1.0"},
        {"url": f"{production.url}/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"},
    ]
    reply = rpc({"message": message("A")})
    result = talk(
        A2A | {"url": "/?key=1"}, reply, reply, send=("a", "b"), pages={CARD: {"supportedInterfaces": offers}}
    )
    assert [request.path for request in result.requests] == [CARD, "/rpc", "/rpc"]
    assert result.posts[1].headers["A2A-Version"] == "1.0"
    assert result.posts[1].query == {"key": "1"}
    assert result.bodies[1]["method"] == "SendMessage"
    assert result.bodies[1]["params"]["message"]["contextId"] == "x1"
    assert result.replies == ["A", "A"]
    assert production.requests == []


def test_behind_a_gateway_the_targets_own_path_stands(talk):
    card = {"url": "http://agent.invalid:9999/", "protocolVersion": "0.3.0"}
    result = talk(A2A | {"url": "/agents/shop"}, rpc(message("A")), pages={f"/agents/shop{CARD}": card})
    assert result.posts[0].path == "/agents/shop"
    assert result.bodies[0]["method"] == "message/send"
    assert result.replies == ["A"]


def test_without_a_card_each_version_is_tried_once(talk):
    unknown = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "Method not found"}}
    result = talk(A2A, unknown, rpc({"message": message("A")}))
    assert [body["method"] for body in result.bodies] == ["message/send", "SendMessage"]
    assert result.replies == ["A"]
    assert "Method not found" in talk(A2A, unknown, unknown).fault["detail"]


def test_a_question_continues_its_task_and_old_artifacts_are_not_said_again(talk):
    asking = task("input-required", "Which?", draft="A draft.")
    finishing = sse([asking, task("completed", "Done.", draft="A draft.", answer="Refunded.")])
    result = talk(A2A, asking, finishing, task("completed", "Bye."), send=("one", "two", "three"))
    assert result.replies == ["A draft.\n\nWhich?", "Refunded.", "Bye."]
    assert [body["params"]["message"].get("taskId") for body in result.bodies] == [None, "k1", None]


@pytest.mark.parametrize("state", ["failed", "rejected", "canceled", "TASK_STATE_AUTH_REQUIRED"])
def test_a_task_that_ends_badly_keeps_its_cause(talk, state):
    assert talk(A2A, task(state, "out of coffee", answer="A")).fault["detail"] == "out of coffee"


def test_a_task_that_still_works_is_polled_to_its_end(talk):
    result = talk(A2A, task("submitted"), task("working", answer="A dra"), task("completed", answer="Refunded."))
    assert result.replies == ["Refunded."]
    assert [(body["method"], body["params"]) for body in result.bodies[1:]] == [("tasks/get", {"id": "k1"})] * 2


@pytest.mark.parametrize(("state", "category"), [("failed", "error_event"), ("unknown", "bad_reply")])
def test_a_polled_task_that_does_not_complete_is_no_reply(talk, state, category):
    assert talk(A2A, task("working", answer="A"), task(state, answer="A")).fault["category"] == category
