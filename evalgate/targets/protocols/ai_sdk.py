"""The UI message stream of Vercel's AI SDK, from version 5 on, as `useChat` reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from evalgate.base.attachments import Attachment, Files
from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import as_text
from evalgate.config import jsonpath
from evalgate.net.messages import Event, Request
from evalgate.targets.draft import Draft, DraftCall, list_of, text_of
from evalgate.targets.http_protocol import EventProtocol, HttpProtocol, agent_error
from evalgate.targets.usage import updated_usage

_STEP = {"type": "step-start"}
_NO_SYSTEM = (
    "From version 7 on, `ai` refuses a system message: if that is the cause, remove `system`, "
    "or set `allowSystemInMessages` in the app"
)


@dataclass
class _Text:
    pieces: list[str] = field(default_factory=list)
    kind: str = "text"  # or "reasoning"
    metadata: Any = None  # the provider's, such as a signature


# A finished part, a text, or a call, whose result may come in a later reply.
_Part = dict[str, Any] | _Text | DraftCall


class AISDK(EventProtocol):
    path = "/api/chat"
    keys = HttpProtocol.keys | {"system", "approve", "usage"}
    end_event = "finish"

    def begin(self) -> None:
        self.session = str(uuid4())
        self._messages: list[dict[str, Any]] = []
        self._parts: list[_Part] = []  # of the last message
        self._texts: dict[object, _Text] = {}  # the open ones, by kind and id; a later text may take an id again
        self._acted_on: list[DraftCall] = []  # approvals that must not be answered again
        if self.system:
            self._begin("system", [_Text([self.system])])

    def reply_reports(self) -> set[str]:
        # The protocol has no place for usage, but many apps put it in a message's metadata.
        return {"tools", "usage"} if self.config.usage else {"tools"}

    def recall(self, message: dict[str, Any]) -> None:
        self._begin(message["role"], [_Text([as_text(message["content"])])])

    def recall_with_files(self, message: dict[str, Any], files: Files) -> None:
        self._begin("user", self.parts(message["content"], files))

    def file_part(self, file: Attachment) -> Any:
        return {"type": "file", "mediaType": file.media_type, "filename": file.name, "url": file.url()}

    def ask(self, message: str, files: Files) -> Request:
        self._begin("user", self.parts(message, files))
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
        messages = []
        for message in self._messages:
            parts = self._parts_json(message["parts"])
            if any(part != _STEP for part in parts):
                messages.append(message | {"parts": parts})
        return self.post({"id": self.session, "trigger": "submit-message", "messages": messages})

    def read_document(self, draft: Draft, document: Any) -> None:
        if "parts" not in document:
            super().read_document(draft, document)
            return
        for part in list_of(document["parts"]):  # one whole UI message
            if part["type"] == "text":
                self._new_text(draft, "text", None).pieces.append(text_of(part["text"]))
            elif "toolCallId" in part:
                call = self._call(draft, {"toolName": part["type"].removeprefix("tool-")} | part)
                if part["state"].startswith("output-"):
                    call.settle(part.get("output", part.get("errorText")))
            elif not part["type"].startswith(("reasoning", "step-", "source-")):
                draft.pass_over(part)
        self._read_metadata(draft, document.get("metadata"))

    def read_event(self, draft: Draft, event: Event) -> None:
        try:
            super().read_event(draft, event)
        except AttemptFailed as failure:
            fault = failure.fault
            if not self.system or self._parts or fault.category != "error_event":
                raise
            # Most apps hide what the error was.
            message = f"{fault.message}. {_NO_SYSTEM}"
            raise AttemptFailed(fault.category, message, fault.detail, retryable=True) from None

    def fold(self, draft: Draft, kind: str, data: Any) -> None:
        if kind.startswith(("text-", "reasoning-")) and kind.endswith(("-start", "-delta", "-end")):
            self._read_text(draft, kind, data)
        elif kind.startswith("source-"):
            draft.retrieved(data.get("sourceId"), data.get("title") or data.get("url"))
        elif kind == "start-step":
            self._parts.append(_STEP)
        elif kind.startswith("tool-"):
            self._read_tool_event(self._call(draft, data), kind, data)
        elif kind == "abort" or data.get("finishReason") == "error":
            raise agent_error(data)
        elif kind == "start" and data.get("messageId"):
            self._messages[-1]["id"] = data["messageId"]
        elif kind == "finish":
            draft.saw_end = True  # an app that merges streams sends more after it, up to [DONE]
            draft.cut_short = None
            draft.stopped_by(data.get("finishReason"))
        elif kind not in ("start", "finish-step", "message-metadata"):
            draft.pass_over(data)
        self._read_metadata(draft, data.get("messageMetadata"))

    def _read_text(self, draft: Draft, event: str, data: Any) -> None:
        kind, _, stage = event.rpartition("-")
        text = self._texts.get((kind, data.get("id")))
        if text is None and stage == "end":
            return
        if text is None or stage == "start":
            text = self._new_text(draft, kind, data.get("id"))
        if stage == "delta":
            text.pieces.append(text_of(data["delta"]))
        text.metadata = data.get("providerMetadata") or text.metadata

    def _new_text(self, draft: Draft, kind: str, key: object) -> _Text:
        text = _Text(kind=kind)
        self._texts[kind, key] = text
        self._parts.append(text)
        if kind == "text":
            draft.parts[len(draft.parts)] = text.pieces
            draft.saw_end = False
        return text

    def _call(self, draft: Draft, data: Any) -> DraftCall:
        call = draft.call(data["toolCallId"])
        if call.id is None:
            self._parts.append(call)
        call.id = data["toolCallId"]
        call.name = data.get("toolName", call.name)
        call.arguments = data.get("input", call.arguments)
        return call

    def _read_tool_event(self, call: DraftCall, kind: str, data: Any) -> None:
        if kind.startswith("tool-input-") and data.get("providerMetadata"):
            call.echo["callProviderMetadata"] = data["providerMetadata"]
        if data.get("providerExecuted"):
            call.echo["providerExecuted"] = True
        if kind == "tool-approval-request":
            call.echo["approval"] = {key: data[key] for key in ("signature", "inputSchemaInput") if key in data}
            self.decide(call, data["approvalId"])
        elif kind.startswith("tool-output-") or kind == "tool-input-error":
            call.settle(data.get("output", data.get("errorText")))

    def _read_metadata(self, draft: Draft, metadata: Any) -> None:
        if metadata and self.config.usage:
            draft.usage = updated_usage(draft.usage, jsonpath.find(self.config.usage, metadata))

    def finish(self, draft: Draft) -> None:
        draft.text = ["\n\n".join(draft.messages())]
        self._acted_on += draft.decided.values()

    def _parts_json(self, parts: list[_Part]) -> list[dict[str, Any]]:
        """A message's parts as they are sent."""
        sent = []
        for part in parts:
            if isinstance(part, _Text):
                if part.pieces or part.metadata:
                    sent.append(_text_json(part))
            elif isinstance(part, DraftCall):
                if part.answered:  # servers refuse a call that has no result
                    sent.append(self._call_json(part))
            else:
                sent.append(part)
        return sent

    def _call_json(self, call: DraftCall) -> dict[str, Any]:
        part = {"type": f"tool-{call.name}", "toolCallId": call.id, "input": call.arguments or {}}
        part |= {key: value for key, value in call.echo.items() if key != "approval"}
        approval = {"id": call.approval_id, "approved": call.approval == "approved", **call.echo.get("approval", {})}
        if call.approval and call not in self._acted_on:
            return part | {"state": "approval-responded", "approval": approval}
        if call.approval == "denied":
            return part | {"state": "output-denied", "approval": approval}
        return part | {"state": "output-available", "output": call.result}


def _text_json(text: _Text) -> dict[str, Any]:
    part = {"type": text.kind, "text": "".join(text.pieces)}
    if text.metadata:
        part["providerMetadata"] = text.metadata
    return part
