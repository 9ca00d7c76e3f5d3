"""Anthropic Messages."""

from collections.abc import Sequence
from typing import Any

from evalgate.base.attachments import BITMAPS, Attachment, Files
from evalgate.base.errors import Problem
from evalgate.base.json_values import as_text, parse_json
from evalgate.base.text import joined
from evalgate.config.columns import Columns
from evalgate.net.messages import Request
from evalgate.targets.content import content_text
from evalgate.targets.draft import Draft, DraftCall, list_of, text_of
from evalgate.targets.http_protocol import EventProtocol, HttpProtocol, agent_error
from evalgate.targets.usage import usage_from

_VERSION = {"anthropic-version": "2023-06-01"}
_MAX_TOKENS = 4096  # the API has no default; `body` replaces this one
_FILE_TYPES = "PNG, JPEG, GIF, WebP, PDF and text in UTF-8"
_STREAMED_FIELDS = ("text", "thinking", "signature", "partial_json")


class Anthropic(EventProtocol):
    """Keeps each block as it came: after a tool call, the API wants its signed thinking back."""

    path = "/v1/messages"
    keys = HttpProtocol.keys | {"stream", "system"}
    end_event = "message_stop"

    def begin(self) -> None:
        self._messages: list[dict[str, Any]] = []
        self._blocks: dict[object, Any] = {}  # of the latest reply, by index
        self._pieces: dict[tuple[object, str], list[str]] = {}  # by index and field
        self._counts: dict[str, Any] = {}

    @classmethod
    def key_headers(cls, api_key: str) -> dict[str, str]:
        return {"x-api-key": api_key}

    def recall(self, message: dict[str, Any]) -> None:
        if message["role"] == "system":  # which has a field of its own here
            self.system = joined("\n\n", self.system, as_text(message["content"]))
        else:
            self._messages.append(message)

    def file_part(self, file: Attachment) -> Any:
        if file.link:
            source = {"type": "url", "url": file.link}
        elif file.is_text:
            source = {"type": "text", "media_type": "text/plain", "data": file.read().decode()}
        else:
            source = {"type": "base64", "media_type": file.media_type, "data": file.base64()}
        if file.kind == "image" and not file.is_text:
            return {"type": "image", "source": source}
        return {"type": "document", "source": source, "title": file.name}

    def why_unsendable(self, files: Files, row: Columns) -> Problem | None:
        for file in files:
            if not (file.link or file.media_type in (*BITMAPS, "application/pdf") or _is_utf_8_text(file)):
                cause = f"protocol `anthropic` takes only {_FILE_TYPES}, not `{file.name}`"
                return Problem(cause, "Convert it")
        return None

    def ask(self, message: str, files: Files) -> Request:
        # The API refuses a call that has no result after it.
        last_reply = [block for block in self._blocks.values() if block["type"] != "tool_use"]
        return self._request(last_reply, self.content(message, files))

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": as_text(call.result)} for call in calls]
        return self._request(list(self._blocks.values()), results)

    def _request(self, last_reply: list[Any], content: Any) -> Request:
        blocks = [block for block in last_reply if block["type"] != "text" or block["text"]]
        if blocks:
            self._messages.append({"role": "assistant", "content": blocks})
        self._messages.append({"role": "user", "content": content})
        self._blocks = {}
        self._pieces = {}
        self._counts = {}
        body = {
            "model": self.config.model,
            "max_tokens": _MAX_TOKENS,
            "system": self.system,
            "messages": self._messages,
            "stream": self.config.stream or None,
        }
        return self.post(body, _VERSION)

    def read_document(self, draft: Draft, document: Any) -> None:
        if document.get("error"):
            raise agent_error(document["error"])
        self._blocks = dict(enumerate(list_of(document["content"])))
        if document["content"] is None:
            draft.pass_over(document)
        self._read_envelope(draft, document, document.get("usage"))

    def fold(self, draft: Draft, kind: str, data: Any) -> None:
        if kind == "content_block_delta":
            self._read_delta(draft, data.get("index"), data["delta"])
        elif kind == "content_block_start":
            block = self._blocks[data.get("index")] = data["content_block"]
            if block["type"].endswith("tool_use"):
                draft.partial_calls[data.get("index")] = DraftCall(block["name"], block["id"])
        elif kind == "message_start":
            self._read_envelope(draft, data["message"], data["message"].get("usage"))
        elif kind == "message_delta":
            self._read_envelope(draft, data["delta"], data.get("usage"))
        elif kind == "message_stop":
            draft.end()
        elif kind not in ("ping", "content_block_stop"):
            draft.pass_over(data)

    def _read_delta(self, draft: Draft, index: object, delta: Any) -> None:
        if not any(name in delta for name in (*_STREAMED_FIELDS, "citation")):
            draft.pass_over(delta)
        for name in _STREAMED_FIELDS:
            if name in delta:
                self._pieces.setdefault((index, name), []).append(text_of(delta[name]))
        if call := draft.partial_calls.get(index):
            call.arguments += text_of(delta.get("partial_json"))
        if citation := delta.get("citation"):
            block = self._blocks[index]
            block["citations"] = [*list_of(block.get("citations")), citation]

    def _read_envelope(self, draft: Draft, envelope: Any, counts: Any) -> None:
        draft.model = envelope.get("model") or draft.model
        draft.stopped_by(envelope.get("stop_reason"))
        # Each count is a running total.
        self._counts |= {name: count for name, count in (counts or {}).items() if count is not None}

    def finish(self, draft: Draft) -> None:
        for (index, name), pieces in self._pieces.items():
            block = self._blocks.setdefault(index, {"type": "text"})
            block[name] = text_of(block.get(name)) + "".join(pieces)
        draft.partial_calls.clear()
        draft.text = [content_text(list(self._blocks.values()))]
        for block in self._blocks.values():
            kind = text_of(block["type"])
            if kind == "text":
                for citation in list_of(block.get("citations")):
                    source = citation.get("url") or citation.get("source") or citation.get("document_title")
                    draft.retrieved(source, citation.get("cited_text"))
            elif kind.endswith("tool_use"):
                draft.calls[block["id"]] = _finish_call(block)
            elif block.get("tool_use_id") in draft.calls:
                draft.calls[block["tool_use_id"]].settle(block.get("content"))
        draft.usage = usage_from(self._counts)


def _is_utf_8_text(file: Attachment) -> bool:
    if not file.is_text:
        return False
    try:
        file.read().decode()
    except UnicodeDecodeError:
        return False
    return True


def _finish_call(block: dict[str, Any]) -> DraftCall:
    """The call in a block. The block gets its streamed arguments as `input`, which is how the API wants them back."""
    arguments = block.pop("partial_json", None) or block.get("input", {})
    block["input"] = arguments
    if isinstance(arguments, str):
        try:
            block["input"] = parse_json(arguments)
        except ValueError:  # cut by `max_tokens`
            block["input"] = {}
    return DraftCall(block["name"], block["id"], arguments, answered=block["type"] != "tool_use")
