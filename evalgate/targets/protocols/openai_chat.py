"""OpenAI Chat Completions, and the many servers that imitate it."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from evalgate.base.json_values import as_text
from evalgate.net.messages import Event, Request
from evalgate.targets.draft import Draft, DraftCall, list_of, text_of
from evalgate.targets.http_protocol import HttpProtocol, agent_error
from evalgate.targets.usage import usage_from


class OpenAIChat(HttpProtocol):
    keys = HttpProtocol.keys | {"stream", "system"}
    end_event = "finish_reason or [DONE]"

    def begin(self) -> None:
        self._messages: list[dict[str, Any]] = [{"role": "system", "content": self.system}] if self.system else []
        self._last_reply: dict[str, Any] = {}
        self._open_calls: dict[object, DraftCall] = {}  # by index

    def default_path(self, url: str) -> str:
        # Azure's deployment URLs end so with no `/v1` before it.
        return "" if urlsplit(url).path.rstrip("/").endswith("/chat/completions") else "/v1/chat/completions"

    def ask(self, message: str) -> Request:
        self._messages.append({"role": "user", "content": message})
        return self._request()

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        # The calls enter the history only here: servers refuse one that has no result after it.
        self._last_reply["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": as_text(call.arguments)}}
            for call in calls
        ]
        self._messages += [{"role": "tool", "tool_call_id": call.id, "content": as_text(call.result)} for call in calls]
        return self._request()

    def _request(self) -> Request:
        self._open_calls.clear()
        streaming = {"stream": True, "stream_options": {"include_usage": True}} if self.config.stream else {}
        return self.post({"model": self.config.model, "messages": self._messages, **streaming})

    def read_document(self, draft: Draft, document: Any) -> None:
        self._read_envelope(draft, document)
        choice = document["choices"][0]
        self._read_choice(draft, choice, choice["message"])

    def read_event(self, draft: Draft, event: Event) -> None:
        if event.name == "error":
            raise agent_error(event.data)
        if event.data.strip() == "[DONE]":
            draft.closed = draft.complete = bool(draft.text)  # each choice leaves a piece, if only an empty one
        elif event.data.strip():
            chunk = event.json()
            self._read_envelope(draft, chunk)
            for choice in list_of(chunk.get("choices")):
                if not choice.get("index"):
                    said = choice.get("delta", choice.get("message"))
                    self._read_choice(draft, choice, {} if said is None else said)

    def _read_envelope(self, draft: Draft, envelope: Any) -> None:
        if envelope.get("error"):
            raise agent_error(envelope["error"])
        draft.model = envelope.get("model") or draft.model
        draft.usage = usage_from(envelope.get("usage")) or draft.usage

    def _read_choice(self, draft: Draft, choice: Any, said: Any) -> None:
        content = said.get("content")
        if isinstance(content, list):
            draft.hints_at_calls |= any("tool" in text_of(part.get("type")) for part in content)
            content = "".join(text_of(part.get("text")) for part in content)
        draft.text.append(text_of(content) or text_of(said.get("refusal")))
        pieces = list_of(said.get("tool_calls"))
        if said.get("function_call") and not pieces:  # the form before `tools`
            pieces = [{"index": 0, "function": said["function_call"]}]
        for piece in pieces:
            if "message" in choice:
                self._open_calls.clear()  # each of these is a whole call
            self._read_call(draft, piece)
        reason = text_of(choice.get("finish_reason"))
        if reason == "error":
            raise agent_error(choice.get("error") or "finish_reason: error")
        if reason:
            draft.complete = True
            draft.stopped_by(reason)

    def _read_call(self, draft: Draft, piece: Any) -> None:
        # Some servers number every call 0, or none at all; a new id or name still starts a new call.
        function = piece.get("function") or {}
        index, call_id, name = piece.get("index"), text_of(piece.get("id")), text_of(function.get("name"))
        call = self._open_calls.get(index)
        if call is None or (call_id != call.id if call_id else name and (index is None or call.name not in ("", name))):
            call = self._open_calls[index] = draft.call(len(draft.calls))
        call.id = call_id or call.id
        call.name = name or call.name
        call.arguments += as_text(function.get("arguments") or "")

    def finish(self, draft: Draft) -> None:
        self._last_reply = {"role": "assistant", "content": "".join(draft.text)}
        self._messages.append(self._last_reply)
