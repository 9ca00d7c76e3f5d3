"""The UI message stream of Vercel's AI SDK, from version 5 on, as `useChat` reads it."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from evalgate.config import jsonpath
from evalgate.net.messages import Request
from evalgate.targets.draft import Draft, DraftCall, list_of, text_of
from evalgate.targets.http_protocol import EventProtocol, HttpProtocol, agent_error
from evalgate.targets.usage import later_usage

_STEP = {"type": "step-start"}
# A finished part, the pieces of a text, or a call, whose result may come in a later reply.
_Part = dict[str, Any] | list[str] | DraftCall


class AISDK(EventProtocol):
    path = "/api/chat"
    keys = HttpProtocol.keys | {"system", "approve", "usage"}
    end_event = "finish"

    def begin(self) -> None:
        self.session = str(uuid4())
        self._messages: list[dict[str, Any]] = []
        self._parts: list[_Part] = []  # of the last message
        self._texts: dict[object, list[str]] = {}  # the open ones, by id; a later text may take an id again
        self._acted_on: list[DraftCall] = []  # approvals that must not be answered again
        if self.system:
            self._begin("system", [[self.system]])

    def reports(self) -> set[str]:
        # The protocol has no place for usage, but many apps put it in a message's metadata.
        return {"tools", "usage"} if self.config.usage else {"tools"}

    def ask(self, message: str) -> Request:
        self._begin("user", [[message]])
        request = self._request()
        self._begin("assistant", [])
        return request

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        return self._request()  # the results are already in their parts

    def _begin(self, role: str, parts: list[_Part]) -> None:
        self._parts = parts
        self._messages.append({"id": str(uuid4()), "role": role, "parts": parts})

    def _request(self) -> Request:
        self._texts.clear()
        spelled = (each | {"parts": list(filter(None, map(self._spelled, each["parts"])))} for each in self._messages)
        messages = [each for each in spelled if any(part != _STEP for part in each["parts"])]
        return self.post({"id": self.session, "trigger": "submit-message", "messages": messages})

    def read_document(self, draft: Draft, document: Any) -> None:
        if "parts" not in document:
            super().read_document(draft, document)
            return
        for part in list_of(document["parts"]):  # one whole UI message
            if part["type"] == "text":
                self._new_text(draft, None).append(text_of(part["text"]))
            elif "toolCallId" in part:
                call = self._call(draft, {"toolName": part["type"].removeprefix("tool-")} | part)
                if part["state"].startswith("output-"):
                    call.settle(part.get("output", part.get("errorText")))
        self._read_metadata(draft, document.get("metadata"))

    def fold(self, draft: Draft, kind: str, data: Any) -> None:
        if kind == "text-delta":
            key = data.get("id")
            (self._texts[key] if key in self._texts else self._new_text(draft, key)).append(text_of(data["delta"]))
        elif kind == "text-start":
            self._new_text(draft, data.get("id"))
        elif kind == "start-step":
            self._parts.append(_STEP)
        elif kind.startswith("tool-"):
            self._read_tool_event(self._call(draft, data), kind, data)
        elif kind == "abort" or data.get("finishReason") == "error":
            raise agent_error(data)
        elif kind == "start" and data.get("messageId"):
            self._messages[-1]["id"] = data["messageId"]
        elif kind == "finish":
            draft.complete = True  # an app that merges streams sends more after it, up to [DONE]
            draft.cut_short = None
            draft.stopped_by(data.get("finishReason"))
        self._read_metadata(draft, data.get("messageMetadata"))

    def _new_text(self, draft: Draft, key: object) -> list[str]:
        pieces: list[str] = []
        self._texts[key] = draft.parts[len(draft.parts)] = pieces
        self._parts.append(pieces)
        draft.complete = False
        return pieces

    def _call(self, draft: Draft, data: Any) -> DraftCall:
        call = draft.call(data["toolCallId"])
        if call.id is None:
            self._parts.append(call)
        call.id, call.name = data["toolCallId"], data.get("toolName", call.name)
        call.arguments = data.get("input", call.arguments)
        return call

    def _read_tool_event(self, call: DraftCall, kind: str, data: Any) -> None:
        if kind == "tool-approval-request":
            self.decide(call, data["approvalId"])
        elif kind.startswith("tool-output-") or kind == "tool-input-error":
            call.settle(data.get("output", data.get("errorText")))

    def _read_metadata(self, draft: Draft, metadata: Any) -> None:
        if metadata and self.config.usage:
            draft.usage = later_usage(draft.usage, jsonpath.find(self.config.usage, metadata))

    def finish(self, draft: Draft) -> None:
        draft.text = ["\n\n".join(draft.messages())]
        self._acted_on += draft.decided.values()

    def _spelled(self, part: _Part) -> dict[str, Any] | None:
        if isinstance(part, list):
            return {"type": "text", "text": "".join(part)} if part else None
        if not isinstance(part, DraftCall):
            return part
        if not part.answered:
            return None  # servers refuse a call that has no result
        call = {"type": f"tool-{part.name}", "toolCallId": part.id, "input": part.arguments or {}}
        approval = {"id": part.approval_id, "approved": part.approval == "approved"}
        if part.approval and part not in self._acted_on:
            return call | {"state": "approval-responded", "approval": approval}
        if part.approval == "denied":
            return call | {"state": "output-denied", "approval": approval}
        return call | {"state": "output-available", "output": part.result}
