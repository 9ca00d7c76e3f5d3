"""OpenAI Chat Completions, and the many servers that imitate it."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from evalgate.targets.config import TargetConfig
from evalgate.targets.dialect import Dialect, Draft, DraftCall, agent_error, usage_from
from evalgate.targets.events import Event
from evalgate.targets.transport import Request
from evalgate.templates import Columns
from evalgate.values import as_text


class OpenAIChat(Dialect):
    keys = frozenset({"stream", "system"})

    def __init__(self, config: TargetConfig, row: Columns, system: str | None) -> None:
        super().__init__(config, row, system)
        self._messages: list[dict[str, Any]] = [{"role": "system", "content": self.system}] if self.system else []
        self._last_reply: dict[str, Any] = {}

    @classmethod
    def default_path(cls, url: str) -> str:
        # Azure's deployment URLs end so with no `/v1` before it.
        return "" if urlsplit(url).path.rstrip("/").endswith("/chat/completions") else "/v1/chat/completions"

    def ask(self, message: str) -> Request:
        self._messages.append({"role": "user", "content": message})
        return self._request()

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        # The calls enter the history only here: servers refuse one that has no result after it.
        self._last_reply["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": as_text(call.arguments)},
            }
            for call in calls
        ]
        self._messages += [{"role": "tool", "tool_call_id": call.id, "content": as_text(call.result)} for call in calls]
        return self._request()

    def _request(self) -> Request:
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
            draft.closed = True
            draft.complete = bool(draft.text)  # each choice leaves a piece, if only an empty one
        elif event.data.strip():
            chunk = event.json()
            self._read_envelope(draft, chunk)
            for choice in chunk.get("choices") or ():
                if not choice.get("index"):
                    self._read_choice(draft, choice, choice.get("delta") or choice.get("message") or {})

    def _read_envelope(self, draft: Draft, envelope: Any) -> None:
        if envelope.get("error"):
            raise agent_error(envelope["error"])
        draft.model = envelope.get("model") or draft.model
        draft.usage = usage_from(envelope.get("usage")) or draft.usage

    def _read_choice(self, draft: Draft, choice: Any, said: Any) -> None:
        content = said.get("content") or said.get("refusal") or ""
        draft.text.append(content if isinstance(content, str) else "".join(part.get("text", "") for part in content))
        for piece in said.get("tool_calls") or ():
            self._read_call(draft, piece)
        reason = choice.get("finish_reason")
        if reason == "error":
            raise agent_error(choice.get("error") or "finish_reason: error")
        if reason:
            draft.complete = True
            draft.cut_short = reason if reason in ("length", "content_filter") else None

    def _read_call(self, draft: Draft, piece: Any) -> None:
        # Some servers number every call 0, or none at all; a new id still starts a new call.
        function = piece.get("function") or {}
        index, call_id = piece.get("index"), piece.get("id")
        begun = [key for key, call in draft.calls.items() if isinstance(key, tuple) and key[0] == index]
        fresh = (
            not begun or (call_id and call_id != draft.calls[begun[-1]].id) or (index is None and function.get("name"))
        )
        call = draft.call((index, len(draft.calls)) if fresh else begun[-1])
        call.id = call_id or call.id
        call.name = function.get("name") or call.name
        call.arguments += as_text(function.get("arguments") or "")

    def finish(self, draft: Draft) -> None:
        self._last_reply = {"role": "assistant", "content": "".join(draft.text)}
        self._messages.append(self._last_reply)


DIALECT = OpenAIChat
