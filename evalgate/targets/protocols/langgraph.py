"""LangGraph's server. Each conversation is a thread, and each reply is that thread's whole state."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from evalgate.base.attachments import Attachment, Files
from evalgate.base.errors import AttemptFailed, Problem
from evalgate.base.json_values import as_text
from evalgate.base.records import Usage
from evalgate.net.messages import Event, Request
from evalgate.targets.content import content_text
from evalgate.targets.draft import Draft, DraftCall, list_of
from evalgate.targets.http_protocol import HttpProtocol, agent_error, refuse_files_in_answer
from evalgate.targets.langchain_messages import direct_answer, hosted_calls, messages_in, with_type
from evalgate.targets.openai_parts import chat_part
from evalgate.targets.usage import sum_usage, usage_from

_ASKS = "interrupt"  # stands for the tool, where an interrupt is about none
# A stream has no end event. Checkpoints tell whether steps are left, and updates tell of a stop at `interrupt_before`.
_STREAM_MODES = ("values", "checkpoints", "updates")
_ENDING_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")  # by the model's provider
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
        self._asked: dict[str, Any] | None = None  # the message that began this run
        self._state: Any = None
        self._earlier_state: Any = None  # after the run before
        self._has_steps_left = False
        self._is_paused = False
        self._run_messages: dict[object, Any] = {}  # by id, also those that a later step has dropped
        self._interrupts: list[tuple[Any, list[DraftCall]]] = []  # at which the graph stands, each with its calls

    @classmethod
    def key_headers(cls, api_key: str) -> dict[str, str]:
        return {"x-api-key": api_key}

    def validate(self) -> None:
        super().validate()
        if not self.config.agent:
            raise ValueError("nothing says which graph to test. Set `agent` to its name in `langgraph.json`")

    @property
    def _streams(self) -> bool:
        """Only a stream shows what sub-agents do, so it is the default here."""
        return self.config.stream or "stream" not in self.config.model_fields_set

    def unseen_calls(self) -> Problem | None:
        if self._streams:
            return None
        return Problem("the calls and tokens of sub-agents", "Remove `stream: false`")

    def recall(self, message: dict[str, Any]) -> None:
        message.setdefault("id", str(uuid4()))
        self._seen.add(message["id"])  # so that the state's copy is not taken for this turn's
        self._unsent.append(message)

    def file_part(self, file: Attachment) -> Any:
        if file.kind == "image":  # in OpenAI's form, which every version of LangChain reads
            return chat_part(file)
        kind = file.kind if file.kind in ("audio", "video") else "file"
        content = {"url": file.link} if file.link else {"base64": file.base64()}
        return {"type": kind, **content, "mime_type": file.media_type, "extras": {"filename": file.name}}

    def ask(self, message: str, files: Files) -> Request:
        if self._interrupts:  # the graph has asked the user something
            refuse_files_in_answer(files)
            resume = {interrupt["id"]: message for interrupt, _ in self._interrupts}
            return self._run({"command": {"resume": resume}})
        asked = {"role": "user", "content": self.content(message, files), "id": str(uuid4())}
        messages = [*self._unsent, asked]
        self._unsent = []
        configured_input = (self.config.body or {}).get("input", {})
        return self._run({"input": configured_input | {"messages": messages}}, asked)

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        # By id, since the server takes a bare `false` for no answer at all.
        resume = {interrupt["id"]: _decision(interrupt, decided) for interrupt, decided in self._interrupts}
        return self._run({"command": {"resume": resume}})

    def _run(self, step: dict[str, Any], asked: dict[str, Any] | None = None) -> Request:
        self._asked = asked
        self._earlier_state = self._state
        self._state = None
        self._has_steps_left = False
        self._is_paused = False
        self._run_messages = {}
        self._interrupts = []
        added = {key: value for key, value in (self.config.body or {}).items() if key != "input"}
        body = {"assistant_id": self.config.agent, "if_not_exists": "create", **added, **step}
        route = "wait"
        if self._streams:
            route = "stream"
            body |= {"stream_mode": list(_STREAM_MODES), "stream_subgraphs": True}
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
        self._state["messages"] = [with_type(message) for message in list_of(self._state["messages"])]
        self._read_messages(draft, [*self._state["messages"], *messages_in(document | {"messages": None})])

    def _read_messages(self, draft: Draft, messages: list[Any]) -> None:
        """Adds the new messages to this run's, and reads the calls afresh from all of those."""
        for index, message in enumerate(self._new_among(messages)):
            self._run_messages[message.get("id") or index] = message
        draft.calls.clear()
        for message in self._run_messages.values():
            calls = hosted_calls(message)
            for call in (*list_of(message.get("tool_calls")), *list_of(message.get("invalid_tool_calls"))):
                calls.append(DraftCall(call["name"], call["id"], call["args"]))
            for call in calls:
                is_unique = call.id and call.id not in draft.calls  # a sub-agent's model may give the same id
                draft.calls[call.id if is_unique else len(draft.calls)] = call
            if message["type"] == "tool":
                _settle(draft, message)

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
            self._read_messages(draft, messages_in(event.json()))
        elif event.name == "checkpoints":
            self._has_steps_left = bool(event.json().get("next"))
        elif event.name == "updates":
            self._is_paused |= (event.json() or {}).get("__interrupt__") == []

    def read_close(self, draft: Draft) -> None:
        if self._state is None:
            return
        if "__interrupt__" in self._state or self._is_paused:
            draft.saw_end = True
        else:
            draft.saw_end = not self._has_steps_left and bool(self._answers() or self._last_results())

    def _answers(self) -> list[Any]:
        """The model's new messages in the state."""
        return [message for message in self._new_among(self._state["messages"]) if message["type"] == "ai"]

    def _last_results(self) -> list[Any]:
        """The results of the tools with which the run ended, if no model spoke after them."""
        results: list[Any] = []
        for message in reversed(self._new_among(self._state["messages"])):
            if message["type"] != "tool":
                break
            results.insert(0, message["content"])
        return results

    def finish(self, draft: Draft) -> None:
        answers = self._answers()
        results = self._last_results()
        interrupts = list_of(self._state.get("__interrupt__"))
        if not (answers or results or interrupts or draft.decided):
            message = "the graph added no message of type `ai` to `messages`"
            raise AttemptFailed("bad_reply", message, as_text(self._state))
        self._seen.update(self._run_messages)
        draft.context = _context_in(self._state)
        self._read_reply(draft, answers)
        if self._is_paused:
            draft.cut_short = "it was interrupted"
        elif not interrupts and (results or not any(draft.text)):
            draft.text = [direct_answer(results, self._state, self._earlier_state)]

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
            refusal = (answers[-1].get("additional_kwargs") or {}).get("refusal")
            draft.text = [content_text(answers[-1]["content"]) or content_text(refusal)]
        usages = []
        for message in self._run_messages.values():
            if message.get("usage_metadata"):  # one that a node wrote by hand called no model
                usages.append(usage_from(message["usage_metadata"]))
        draft.usage = sum_usage(usages)
        if not answers:
            draft.usage = draft.usage or Usage(input_tokens=0, output_tokens=0)
            return
        metadata = answers[-1].get("response_metadata") or {}
        draft.model = metadata.get("model_name")
        for key in _ENDING_KEYS:
            draft.stopped_by(metadata.get(key))
        draft.stopped_by((metadata.get("incomplete_details") or {}).get("reason"))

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
        if value.get("tool_call_id"):  # one of several calls of a tool may need approval
            waiting = [call for call in waiting if call.id == value["tool_call_id"]] or waiting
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


def _settle(draft: Draft, result: Any) -> None:
    """Gives a tool's message to the latest call that waits for it."""
    for call in (*reversed(draft.calls.values()), *draft.decided.values()):
        if call.id == result["tool_call_id"] and call.result is None:
            call.settle(result["content"])
            return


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


def _decision(interrupt: Any, calls: Sequence[DraftCall]) -> Any:
    """The value with which an interrupt is resumed."""
    value = interrupt["value"] if isinstance(interrupt["value"], dict) else {}
    # LangChain's middleware asks for all of a step's calls at once, or for each by itself.
    decisions = [{"type": "approve" if call.approval == "approved" else "reject"} for call in calls]
    if "action_requests" in value:
        return {"decisions": decisions}
    if value.get("type") == "tool_approval" and decisions:
        return decisions[0]
    return all(call.approval == "approved" for call in calls)
