"""AG-UI, the protocol between agents and front ends."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import as_text
from evalgate.net.messages import Request
from evalgate.targets.content import content_text
from evalgate.targets.draft import Draft, DraftCall, list_of, text_of
from evalgate.targets.http_protocol import EventProtocol, HttpProtocol, agent_error
from evalgate.targets.usage import sum_usage, usage_from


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
        if self.system:
            self._add(None, "system")["content"] = self.system

    def recall(self, message: dict[str, Any]) -> None:
        self._add(message.get("id"), message["role"]).update(message)

    def ask(self, message: str) -> Request:
        self._drop_unanswered_calls()
        self._add(None, "user")["content"] = message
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
            self._read_call(draft, data)
        elif kind == "TOOL_CALL_RESULT":
            self._read_result(draft, data.get("messageId"), data)
        elif kind == "MESSAGES_SNAPSHOT":
            self._read_snapshot(draft, list_of(data["messages"]))
        elif kind == "STATE_SNAPSHOT":
            self._state = data["snapshot"]
        elif kind == "RUN_ERROR":
            raise agent_error(data)
        elif kind == "RUN_FINISHED":
            self._read_outcome(draft, data.get("outcome") or {})
            draft.usage = sum_usage([usage_from(counts) for counts in list_of(data.get("usage"))])
            draft.end()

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
        """Reads what is new after the user's last message. Some agents stream nothing, and show it only here."""
        start = 0
        for index, message in enumerate(messages):
            if message["role"] == "user":
                start = index + 1
        for message in messages[start:]:
            if message["id"] in self._messages:
                continue
            if message["role"] == "tool":
                call = draft.calls.get(message["toolCallId"])
                if call and not call.answered:
                    self._read_result(draft, message["id"], message)
            elif message["role"] == "assistant":
                self._read_whole_message(draft, message)

    def _read_whole_message(self, draft: Draft, message: Any) -> None:
        text = content_text(message.get("content"))
        if text and text not in draft.messages():
            self._add(message["id"], "assistant")
            draft.say(text, message["id"])
        for call in list_of(message.get("toolCalls")):
            if call["id"] not in draft.calls:
                chunk = {
                    "toolCallId": call["id"],
                    "toolCallName": call["function"]["name"],
                    "parentMessageId": message["id"],
                    "delta": call["function"]["arguments"],
                }
                self._read_call(draft, chunk)

    def _read_outcome(self, draft: Draft, outcome: Any) -> None:
        if outcome.get("type") == "cancelled":
            raise AttemptFailed("error_event", "the agent cancelled its run", retryable=True)
        for interrupt in list_of(outcome.get("interrupts")):
            if call := draft.calls.get(interrupt.get("toolCallId")):
                self.decide(call, interrupt["id"])
            else:
                draft.cut_short = f"it was interrupted ({text_of(interrupt.get('reason'))})"

    def finish(self, draft: Draft) -> None:
        self._text_id = None
        for key, pieces in list(draft.parts.items()):
            self._messages[key]["content"] = "".join(pieces)
            if self._messages[key]["role"] != "assistant":
                del draft.parts[key]
        for key, call in draft.calls.items():
            self._calls[key]["function"] = {"name": call.name, "arguments": call.arguments or "{}"}
        draft.text = ["\n\n".join(draft.messages())]
