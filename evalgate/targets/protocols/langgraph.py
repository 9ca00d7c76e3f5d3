"""LangGraph's server. Each conversation is a thread, and each reply is that thread's whole state."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from evalgate.base.errors import TryFailed
from evalgate.base.json_values import as_text
from evalgate.net.messages import Event, Request
from evalgate.targets.draft import Draft, DraftCall, list_of, text_of
from evalgate.targets.http_protocol import HttpProtocol, agent_error
from evalgate.targets.usage import sum_usage, usage_from

_ASKS = "interrupt"  # stands for the tool, where an interrupt is about none
_TYPES = {"user": "human", "assistant": "ai"}  # by role
_TRIMMED = "The graph drops messages of the turn from its state, which hides calls and tokens. Set `stream: true`."


class LangGraph(HttpProtocol):
    keys = HttpProtocol.keys | {"agent", "approve", "stream", "system"}
    end_event = "the graph's state"
    takes_tool_results = False

    def begin(self) -> None:
        self.session = str(uuid4())
        self._unsent = [{"role": "system", "content": self.system}] if self.system else []
        self._seen: set[object] = set()  # the ids of the messages of earlier replies
        self._asked: dict[str, str] | None = None  # the message that began this run
        self._state: Any = None
        self._heard: dict[object, Any] = {}  # this run's messages, also those that a later step has dropped
        self._interrupts: list[tuple[Any, list[DraftCall]]] = []  # at which the graph stands, each with its calls

    @classmethod
    def key_headers(cls, api_key: str) -> dict[str, str]:
        return {"x-api-key": api_key}

    def validate(self) -> None:
        super().validate()
        if not self.config.agent:
            raise ValueError("nothing says which graph to test. Set `agent` to its name in `langgraph.json`")

    def recall(self, message: dict[str, Any]) -> None:
        message.setdefault("id", str(uuid4()))
        self._seen.add(message["id"])  # so that the state's copy is not taken for this turn's
        self._unsent.append(message)

    def ask(self, message: str) -> Request:
        if self._interrupts:  # the graph has asked the user something
            return self._run({"command": {"resume": {each["id"]: message for each, _ in self._interrupts}}})
        asked = {"role": "user", "content": message, "id": str(uuid4())}
        messages, self._unsent = [*self._unsent, asked], []
        return self._run({"input": (self.config.body or {}).get("input", {}) | {"messages": messages}}, asked)

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        # By id, since the server takes a bare `false` for no answer at all.
        return self._run({"command": {"resume": {each["id"]: _decision(each, own) for each, own in self._interrupts}}})

    def _run(self, step: dict[str, Any], asked: dict[str, str] | None = None) -> Request:
        self._asked, self._state, self._heard, self._interrupts = asked, None, {}, []
        added = {key: value for key, value in (self.config.body or {}).items() if key != "input"}
        body = {"assistant_id": self.config.agent, "if_not_exists": "create", **added, **step}
        path = self.url_of(f"/threads/{self.session}/runs/{'stream' if self.config.stream else 'wait'}")
        return Request(
            body | ({"stream_mode": "values", "stream_subgraphs": True} if self.config.stream else {}), path=path
        )

    def read_document(self, draft: Draft, document: Any) -> None:
        if error := document.get("__error__"):
            raise agent_error({"type": error.get("error"), **error} if isinstance(error, dict) else error)
        earlier = self._state or {}
        self._state = earlier | document
        if "__interrupt__" in document:  # a stream tells of each by itself
            every = (*earlier.get("__interrupt__", ()), *list_of(document["__interrupt__"]))
            self._state["__interrupt__"] = list({each["id"]: each for each in every}.values())
            self._state.setdefault("messages", [])
        self._state["messages"] = [_typed(each) for each in list_of(self._state["messages"])]
        self._hear(draft, self._fresh(self._state["messages"]))

    def _hear(self, draft: Draft, messages: list[Any]) -> None:
        self._heard |= {message.get("id") or at: message for at, message in enumerate(messages)}
        draft.calls.clear()
        for message in self._heard.values():
            for call in (*list_of(message.get("tool_calls")), *list_of(message.get("invalid_tool_calls"))):
                draft.calls[call["id"] or len(draft.calls)] = DraftCall(call["name"], call["id"], call["args"])
            if message["type"] == "tool" and (key := message["tool_call_id"]) in draft.calls | draft.decided:
                draft.call(key).settle(message["content"])

    def _fresh(self, messages: list[Any]) -> list[Any]:
        asked = max((index for index, each in enumerate(messages) if each["type"] == "human"), default=-1)
        # By id where there is one: a graph may add a human's message of its own, after calls that count.
        return [
            each for at, each in enumerate(messages) if (each["id"] not in self._seen if each.get("id") else at > asked)
        ]

    def read_event(self, draft: Draft, event: Event) -> None:
        if event.name == "error":
            raise agent_error(event.json())
        if event.name == "values":
            self.read_document(draft, event.json())
        elif (event.name or "").startswith("values|") and isinstance(state := event.json(), dict):  # a subgraph's
            messages = state["messages"] if isinstance(state.get("messages"), list) else []
            self._hear(
                draft, self._fresh([_typed(each) for each in messages if isinstance(each, dict) and each.get("id")])
            )

    def read_close(self, draft: Draft) -> None:
        draft.complete = self._state is not None and ("__interrupt__" in self._state or bool(self._answers()))

    def _answers(self) -> list[Any]:
        return [each for each in self._fresh(self._state["messages"]) if each["type"] == "ai"]

    def finish(self, draft: Draft) -> None:
        answers, interrupts = self._answers(), list_of(self._state.get("__interrupt__"))
        if not (answers or interrupts or draft.decided):
            raise TryFailed("bad_reply", "the graph added no message of type `ai` to `messages`", as_text(self._state))
        self._seen.update(self._heard)
        # The names that LangGraph's own templates keep retrieved documents under.
        draft.context = next(
            (self._state[key] for key in ("context", "documents", "retrieved_docs") if key in self._state), None
        )
        draft.text = [_text_in(answers[-1]["content"])] if answers else []
        # One that a node wrote by hand called no model.
        counted = [usage_from(each["usage_metadata"]) for each in self._heard.values() if each.get("usage_metadata")]
        draft.usage = sum_usage(counted) if answers else usage_from({"input_tokens": 0, "output_tokens": 0})
        metadata = (answers[-1].get("response_metadata") or {}) if answers else {}
        draft.model = metadata.get("model_name")
        draft.stopped_by(metadata.get("finish_reason") or metadata.get("stop_reason"))
        self._interrupts = [(each, self._asked_about(draft, each)) for each in interrupts]
        if questions := [each["value"] for each, calls in self._interrupts if not calls]:
            draft.text, draft.cut_short = ["\n\n".join(map(as_text, questions))], "it was interrupted"
        if answers and self._is_trimmed():
            draft.lost_calls, draft.usage, draft.warnings = True, None, (*draft.warnings, _TRIMMED)
        for call in draft.calls.values():
            call.answered = call.answered or bool(questions) or not call.approval

    def _is_trimmed(self) -> bool:
        """Whether the message that began this run is gone, and so perhaps what followed it."""
        if (asked := self._asked) is None:
            return False
        humans = [each for each in (*self._heard.values(), *self._state["messages"]) if each["type"] == "human"]
        return not any(each.get(key) == asked[key] for each in humans for key in ("id", "content"))

    def _asked_about(self, draft: Draft, interrupt: Any) -> list[DraftCall]:
        """The calls that an interrupt wants approved. None, if it is a question for the user."""
        value = interrupt["value"] if isinstance(interrupt["value"], dict) else {}
        waiting = [call for call in draft.calls.values() if not (call.answered or call.approval)]
        named = list_of(value.get("action_requests")) or [value]
        names = [
            name
            for each in named
            if isinstance(name := each.get("name") or each.get("tool") or each.get("action"), str)
        ]
        if not (names or waiting) and {"*", _ASKS} & set(self.config.approve):
            names = [_ASKS]
        calls: list[DraftCall] = []
        for name, request in zip(names, named, strict=False):
            same = (call for call in waiting if call.name == name and not any(call is each for each in calls))
            unseen = DraftCall(name, arguments=request.get("args", {}), arguments_unknown="args" not in request)
            calls.append(next(same, None) or draft.calls.setdefault(len(draft.calls), unseen))
        for call in calls or waiting:
            self.decide(call, interrupt["id"])
        return calls or waiting


def _typed(message: Any) -> Any:
    """Without the reducer `add_messages`, a message stays as it was written."""
    if isinstance(message, list):
        message = {"role": message[0], "content": message[1]}
    return message if "type" in message else message | {"type": _TYPES.get(message["role"], message["role"])}


def _decision(interrupt: Any, calls: Sequence[DraftCall]) -> Any:
    approved = [call.approval == "approved" for call in calls]
    if isinstance(interrupt["value"], dict) and "action_requests" in interrupt["value"]:  # LangChain's middleware
        return {"decisions": [{"type": "approve" if each else "reject"} for each in approved]}
    return all(approved)


def _text_in(content: Any) -> str:
    if not isinstance(content, list):
        return text_of(content)
    return "".join(part if isinstance(part, str) else text_of(part["text"]) for part in content if _is_text(part))


def _is_text(part: Any) -> bool:
    return isinstance(part, str) or part.get("type") == "text"
