"""LangGraph's server. Each conversation is a thread, and each reply is that thread's whole state."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import as_text
from evalgate.base.records import Usage
from evalgate.net.messages import Event, Request
from evalgate.targets.content import content_text
from evalgate.targets.draft import Draft, DraftCall, list_of
from evalgate.targets.http_protocol import HttpProtocol, agent_error
from evalgate.targets.usage import sum_usage, usage_from

_ASKS = "interrupt"  # stands for the tool, where an interrupt is about none
_TYPES = {"user": "human", "assistant": "ai"}  # by role
_CONTEXT_KEYS = ("context", "documents", "retrieved_docs")  # where LangGraph's templates keep retrieved documents
_TRIMMED = "The graph drops messages of the turn from its state, which hides calls and tokens. Set `stream: true`."


class LangGraph(HttpProtocol):
    keys = HttpProtocol.keys | {"agent", "approve", "stream", "system"}
    end_event = "the graph's state"
    takes_tool_results = False

    def begin(self) -> None:
        self.session = str(uuid4())
        self._unsent: list[dict[str, Any]] = []
        if self.system:
            self._unsent.append({"role": "system", "content": self.system})
        self._seen: set[object] = set()  # the ids of the messages of earlier replies
        self._asked: dict[str, str] | None = None  # the message that began this run
        self._state: Any = None
        self._run_messages: dict[object, Any] = {}  # by id, also those that a later step has dropped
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
            resume = {interrupt["id"]: message for interrupt, _ in self._interrupts}
            return self._run({"command": {"resume": resume}})
        asked = {"role": "user", "content": message, "id": str(uuid4())}
        messages = [*self._unsent, asked]
        self._unsent = []
        configured_input = (self.config.body or {}).get("input", {})
        return self._run({"input": configured_input | {"messages": messages}}, asked)

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        # By id, since the server takes a bare `false` for no answer at all.
        resume = {interrupt["id"]: _decision(interrupt, decided) for interrupt, decided in self._interrupts}
        return self._run({"command": {"resume": resume}})

    def _run(self, step: dict[str, Any], asked: dict[str, str] | None = None) -> Request:
        self._asked = asked
        self._state = None
        self._run_messages = {}
        self._interrupts = []
        added = {key: value for key, value in (self.config.body or {}).items() if key != "input"}
        body = {"assistant_id": self.config.agent, "if_not_exists": "create", **added, **step}
        route = "wait"
        if self.config.stream:
            route = "stream"
            body |= {"stream_mode": "values", "stream_subgraphs": True}
        return Request(body, path=self.url_of(f"/threads/{self.session}/runs/{route}"))

    def read_document(self, draft: Draft, document: Any) -> None:
        if error := document.get("__error__"):
            if isinstance(error, dict):
                error = {"type": error.get("error"), **error}
            raise agent_error(error)
        earlier = self._state or {}
        self._state = earlier | document
        if "__interrupt__" in document:  # a stream tells of each by itself
            interrupts = (*earlier.get("__interrupt__", ()), *list_of(document["__interrupt__"]))
            by_id = {interrupt["id"]: interrupt for interrupt in interrupts}
            self._state["__interrupt__"] = list(by_id.values())
            self._state.setdefault("messages", [])
        self._state["messages"] = [_with_type(message) for message in list_of(self._state["messages"])]
        self._read_messages(draft, self._state["messages"])

    def _read_messages(self, draft: Draft, messages: list[Any]) -> None:
        """Adds the new messages to this run's, and reads the calls afresh from all of those."""
        for index, message in enumerate(self._new_among(messages)):
            self._run_messages[message.get("id") or index] = message
        draft.calls.clear()
        for message in self._run_messages.values():
            for call in (*list_of(message.get("tool_calls")), *list_of(message.get("invalid_tool_calls"))):
                draft.calls[call["id"] or len(draft.calls)] = DraftCall(call["name"], call["id"], call["args"])
            if message["type"] == "tool":
                key = message["tool_call_id"]
                if key in draft.calls or key in draft.decided:
                    draft.call(key).settle(message["content"])

    def _new_among(self, messages: list[Any]) -> list[Any]:
        """The messages that belong to no earlier reply."""
        last_human = -1
        for index, message in enumerate(messages):
            if message["type"] == "human":
                last_human = index
        new_messages = []
        for index, message in enumerate(messages):
            # By id where there is one: a graph may add a human's message of its own, after calls that count.
            if message.get("id"):
                if message["id"] not in self._seen:
                    new_messages.append(message)
            elif index > last_human:
                new_messages.append(message)
        return new_messages

    def read_event(self, draft: Draft, event: Event) -> None:
        if event.name == "error":
            raise agent_error(event.json())
        if event.name == "values":
            self.read_document(draft, event.json())
        elif (event.name or "").startswith("values|"):
            self._read_subgraph(draft, event.json())

    def _read_subgraph(self, draft: Draft, state: Any) -> None:
        if not isinstance(state, dict):
            return
        messages = []
        if isinstance(state.get("messages"), list):
            for message in state["messages"]:
                if isinstance(message, dict) and message.get("id"):
                    messages.append(_with_type(message))
        self._read_messages(draft, messages)

    def read_close(self, draft: Draft) -> None:
        draft.saw_end = self._state is not None and ("__interrupt__" in self._state or bool(self._answers()))

    def _answers(self) -> list[Any]:
        """The model's new messages in the state."""
        return [message for message in self._new_among(self._state["messages"]) if message["type"] == "ai"]

    def finish(self, draft: Draft) -> None:
        answers = self._answers()
        interrupts = list_of(self._state.get("__interrupt__"))
        if not (answers or interrupts or draft.decided):
            message = "the graph added no message of type `ai` to `messages`"
            raise AttemptFailed("bad_reply", message, as_text(self._state))
        self._seen.update(self._run_messages)
        draft.context = _context_in(self._state)
        self._read_reply(draft, answers)

        self._interrupts = [(interrupt, self._decide_calls(draft, interrupt)) for interrupt in interrupts]
        questions = [as_text(interrupt["value"]) for interrupt, calls in self._interrupts if not calls]
        if questions:
            draft.text = ["\n\n".join(questions)]
            draft.cut_short = "it was interrupted"
        if answers and self._is_trimmed():
            draft.lost_calls = True
            draft.usage = None
            draft.warnings = (*draft.warnings, _TRIMMED)
        for call in draft.calls.values():
            if questions or not call.approval:
                call.answered = True

    def _read_reply(self, draft: Draft, answers: list[Any]) -> None:
        """The text, model and finish reason are the last answer's. The usage is the whole run's."""
        if answers:
            draft.text = [content_text(answers[-1]["content"])]
        usages = []
        for message in self._run_messages.values():
            if message.get("usage_metadata"):  # one that a node wrote by hand called no model
                usages.append(usage_from(message["usage_metadata"]))
        if not answers:
            draft.usage = Usage(input_tokens=0, output_tokens=0)
            return
        draft.usage = sum_usage(usages)
        metadata = answers[-1].get("response_metadata") or {}
        draft.model = metadata.get("model_name")
        draft.stopped_by(metadata.get("finish_reason") or metadata.get("stop_reason"))

    def _is_trimmed(self) -> bool:
        """Whether the message that began this run is gone, and so perhaps what followed it."""
        asked = self._asked
        if asked is None:
            return False
        for message in (*self._run_messages.values(), *self._state["messages"]):
            if message["type"] != "human":
                continue
            if message.get("id") == asked["id"] or message.get("content") == asked["content"]:
                return False
        return True

    def _decide_calls(self, draft: Draft, interrupt: Any) -> list[DraftCall]:
        """Decides on the calls that an interrupt wants approved, and gives them. A question for the user has none."""
        value = interrupt["value"] if isinstance(interrupt["value"], dict) else {}
        waiting = [call for call in draft.calls.values() if not (call.answered or call.approval)]
        requests = list_of(value.get("action_requests")) or [value]
        names = _tool_names(requests)
        if not (names or waiting) and ("*" in self.config.approve or _ASKS in self.config.approve):
            names = [_ASKS]

        calls: list[DraftCall] = []
        for name, request in zip(names, requests, strict=False):
            call = _take_call(waiting, name)
            if call is None:
                unseen = DraftCall(name, arguments=request.get("args", {}), arguments_unknown="args" not in request)
                call = draft.calls.setdefault(len(draft.calls), unseen)
            calls.append(call)
        if not calls:
            calls = waiting
        for call in calls:
            self.decide(call, interrupt["id"])
        return calls


def _tool_names(requests: list[Any]) -> list[str]:
    """The tools that requests for approval name."""
    names = []
    for request in requests:
        name = request.get("name") or request.get("tool") or request.get("action")
        if isinstance(name, str):
            names.append(name)
    return names


def _take_call(calls: list[DraftCall], name: str) -> DraftCall | None:
    """Removes the first call of this tool from the list, and gives it."""
    for index, call in enumerate(calls):
        if call.name == name:
            return calls.pop(index)
    return None


def _context_in(state: Any) -> Any:
    for key in _CONTEXT_KEYS:
        if key in state:
            return state[key]
    return None


def _with_type(message: Any) -> Any:
    """A message that has a `type`. Without the reducer `add_messages`, the state holds it as it was written."""
    if isinstance(message, list):
        message = {"role": message[0], "content": message[1]}
    if "type" in message:
        return message
    return message | {"type": _TYPES.get(message["role"], message["role"])}


def _decision(interrupt: Any, calls: Sequence[DraftCall]) -> Any:
    """The value with which an interrupt is resumed."""
    if isinstance(interrupt["value"], dict) and "action_requests" in interrupt["value"]:  # LangChain's middleware
        decisions = []
        for call in calls:
            kind = "approve" if call.approval == "approved" else "reject"
            decisions.append({"type": kind})
        return {"decisions": decisions}
    return all(call.approval == "approved" for call in calls)
