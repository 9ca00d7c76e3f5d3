"""AG-UI, the protocol between agents and front ends."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from evalgate.base.attachments import Attachment, Files
from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import as_text
from evalgate.net.messages import Request
from evalgate.targets.content import content_text
from evalgate.targets.draft import Draft, DraftCall, list_of, text_of
from evalgate.targets.http_protocol import EventProtocol, HttpProtocol, agent_error
from evalgate.targets.langchain_messages import direct_answer, hosted_calls, messages_in
from evalgate.targets.usage import sum_usage, usage_from

_HOLDS_NO_REPLY = ("RUN_", "STEP_", "THINKING_", "REASONING_", "TEXT_MESSAGE_END", "TOOL_CALL_END")


class AGUI(EventProtocol):
    """Sends messages back under the ids that they came with: a server that stores threads tells new ones by that."""

    keys = HttpProtocol.keys | {"system", "approve"}
    end_event = "RUN_FINISHED"

    def begin(self) -> None:
        self.session = str(uuid4())
        self._messages: dict[object, dict[str, Any]] = {}  # by id
        self._calls: dict[object, dict[str, Any]] = {}  # those of this run, as the messages hold them
        self._state: Any = {}
        self._text_id: object = None  # a chunk without an id continues the one before
        self._call_id: Any = None
        self._asked_id = ""  # of the user's latest message
        self._earlier_ids: set[object] = set()  # of the messages before this run
        self._earlier_state: Any = None
        self._last_results: list[Any] = []  # of the tools with which the latest snapshot ends
        self._question: Any = None  # with which the run was interrupted
        if self.system:
            self._add(None, "system")["content"] = self.system

    def recall(self, message: dict[str, Any]) -> None:
        self._add(message.get("id"), message["role"]).update(message)

    def file_part(self, file: Attachment) -> Any:
        source = {"type": "url", "value": file.link} if file.link else {"type": "data", "value": file.base64()}
        kind = file.kind if file.kind in ("image", "audio", "video") else "document"
        return {"type": kind, "source": source | {"mimeType": file.media_type}, "metadata": {"filename": file.name}}

    def ask(self, message: str, files: Files) -> Request:
        self._drop_unanswered_calls()
        self._asked_id = str(uuid4())
        self._add(self._asked_id, "user")["content"] = self.content(message, files)
        return self._request(None)

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        resume = []
        for call in calls:
            if call.approval:
                payload = {"approved": call.approval == "approved"}
                resume.append({"interruptId": call.approval_id, "status": "resolved", "payload": payload})
            else:
                self._add(None, "tool").update(toolCallId=call.id, content=as_text(call.result))
        return self._request(resume or None)

    def _request(self, resume: list[Any] | None) -> Request:
        self._calls = {}
        self._earlier_ids |= {*self._messages, *(message["id"] for message in messages_in(self._state))}
        self._earlier_state = self._state
        self._last_results = []
        self._question = None
        body = {
            "threadId": self.session,
            "runId": str(uuid4()),
            "state": self._state,
            "resume": resume,
            "messages": list(self._messages.values()),
            "tools": [],
            "context": [],
            "forwardedProps": {},
        }
        return self.post(body, {"Accept": "text/event-stream"})

    def _add(self, key: object, role: str) -> dict[str, Any]:
        """The message with this id, which is added if it is new."""
        key = key or str(uuid4())
        return self._messages.setdefault(key, {"id": key, "role": role})

    def _drop_unanswered_calls(self) -> None:
        """Models refuse a history that holds a call without a result."""
        answered = [message.get("toolCallId") for message in self._messages.values()]
        for key, message in list(self._messages.items()):
            calls = [call for call in message.pop("toolCalls", ()) if call["id"] in answered]
            if calls:
                message["toolCalls"] = calls
            elif message["role"] == "assistant" and not message.get("content"):
                del self._messages[key]

    def fold(self, draft: Draft, kind: str, data: Any) -> None:
        if kind in ("TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK"):
            self._text_id = data.get("messageId") or self._text_id or str(uuid4())
            self._add(self._text_id, data.get("role") or "assistant")
            if kind == "TEXT_MESSAGE_CONTENT":
                draft.say(data["delta"], self._text_id)
            else:
                draft.say(data.get("delta"), self._text_id)
        elif kind in ("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_CHUNK"):
            if kind == "TOOL_CALL_START" and data.get("toolCallId") in draft.calls:  # a snapshot has shown it
                draft.calls[data["toolCallId"]].arguments = ""
            self._read_call(draft, data)
        elif kind == "TOOL_CALL_RESULT":
            self._read_result(draft, data.get("messageId"), data)
        elif kind == "MESSAGES_SNAPSHOT":
            self._read_snapshot(draft, list_of(data["messages"]))
        elif kind == "STATE_SNAPSHOT":
            self._state = data["snapshot"]
            if self._state and self._state != self._earlier_state:
                draft.pass_over(data)
        elif kind == "STATE_DELTA":
            self._apply(list_of(data["delta"]))
            draft.pass_over(data)
        elif kind == "CUSTOM" and data.get("name") == "on_interrupt":  # LangGraph's adapter gives no outcome
            self._question = data["value"]
        elif kind == "RUN_ERROR":
            raise agent_error(data)
        elif kind == "RUN_FINISHED":
            self._read_outcome(draft, data.get("outcome") or {})
            draft.usage = sum_usage([usage_from(counts) for counts in list_of(data.get("usage"))])
            if data.get("result") is not None:
                draft.pass_over(data)
            draft.end()
        elif not kind.startswith(_HOLDS_NO_REPLY):
            draft.pass_over(data)

    def _apply(self, patch: list[Any]) -> None:
        from jsonpatch import JsonPatchException, JsonPointerException, apply_patch

        with suppress(JsonPatchException, JsonPointerException):  # AG-UI's own client also keeps the state as it was
            self._state = apply_patch(self._state, patch)

    def _read_call(self, draft: Draft, data: Any) -> None:
        key = self._call_id = data.get("toolCallId") or self._call_id
        if key in draft.decided:
            return  # shown again, now that it runs
        call = draft.call(key)
        call.id = key
        call.name = data.get("toolCallName") or call.name
        call.arguments += text_of(data.get("delta"))
        if key not in self._calls:
            self._calls[key] = {"id": key, "type": "function"}
            parent = self._add(data.get("parentMessageId"), "assistant")
            parent.setdefault("toolCalls", []).append(self._calls[key])

    def _read_result(self, draft: Draft, message_id: object, data: Any) -> None:
        key = data["toolCallId"]
        self._add(message_id, "tool").update(toolCallId=key, content=data["content"])
        if key in draft.calls or key in draft.decided:
            draft.call(key).settle(data["content"])

    def _read_snapshot(self, draft: Draft, messages: list[Any]) -> None:
        """Reads this run's messages. Some agents stream nothing, or a call without its arguments."""
        self._last_results = []
        for message in self._of_this_run(messages):
            if message["role"] == "tool":
                self._last_results.append(message["content"])
                call = draft.calls.get(message["toolCallId"])
                if call and not call.answered:
                    self._read_result(draft, message["id"], message)
            elif message["role"] == "assistant":
                self._last_results = []
                self._read_whole_message(draft, message)

    def _of_this_run(self, messages: list[Any]) -> list[Any]:
        """What is new after our last message or, if the server has renamed that, after the user's last."""
        asked = [index for index, message in enumerate(messages) if message["role"] == "user"]
        ours = [index for index in asked if messages[index].get("id") == self._asked_id]
        start = max(ours or asked, default=-1) + 1
        return [message for message in messages[start:] if message["id"] not in self._earlier_ids]

    def _read_whole_message(self, draft: Draft, message: Any) -> None:
        text = content_text(message.get("content"))
        if text and text not in draft.messages() and not any(draft.parts.get(message["id"], ())):
            self._add(message["id"], "assistant")
            draft.say(text, message["id"])
        for call in list_of(message.get("toolCalls")):
            function = call["function"]
            if call["id"] not in draft.calls:
                start = {"toolCallId": call["id"], "toolCallName": function["name"], "parentMessageId": message["id"]}
                self._read_call(draft, start)
            if call["id"] in draft.calls and function.get("arguments") not in (None, "", "{}"):
                draft.calls[call["id"]].arguments = as_text(function["arguments"])

    def _read_outcome(self, draft: Draft, outcome: Any) -> None:
        if outcome.get("type") == "cancelled":
            raise AttemptFailed("error_event", "the agent cancelled its run", retryable=True)
        for interrupt in list_of(outcome.get("interrupts")):
            if call := draft.calls.get(interrupt.get("toolCallId")):
                self.decide(call, interrupt["id"])
            else:
                draft.cut_short = f"it was interrupted ({text_of(interrupt.get('reason'))})"
                self._question = interrupt.get("message") or self._question

    def finish(self, draft: Draft) -> None:
        self._text_id = None
        for key, pieces in list(draft.parts.items()):
            self._messages[key]["content"] = "".join(pieces)
            if self._messages[key]["role"] != "assistant":
                del draft.parts[key]
        for key, call in draft.calls.items():
            self._calls[key]["function"] = {"name": call.name, "arguments": call.arguments or "{}"}
        for message in messages_in(self._state):
            if message["type"] == "ai" and message["id"] not in self._earlier_ids:
                for call in hosted_calls(message):
                    draft.calls.setdefault(call.id or len(draft.calls), call)
        draft.text = ["\n\n".join(self._said(draft))]

    def _said(self, draft: Draft) -> list[str]:
        """The assistant's messages, and what the run ended with in place of one."""
        said = draft.messages()
        if any(call.approval for call in draft.calls.values()):
            return said
        if self._question is not None:
            draft.cut_short = draft.cut_short or "it was interrupted"
            return [*said, as_text(self._question)]
        if self._last_results and messages_in(self._state):  # a LangChain agent, whose tools can answer
            return [*said, direct_answer(self._last_results, self._state, self._earlier_state)]
        return said
