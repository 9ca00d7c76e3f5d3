"""OpenAI Chat Completions, and the many servers that imitate it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evalgate.base.attachments import Attachment, Files
from evalgate.base.errors import Problem
from evalgate.base.json_values import as_text, parse_json
from evalgate.config.columns import Columns
from evalgate.net.messages import Event, Request
from evalgate.targets.content import content_text
from evalgate.targets.draft import Draft, DraftCall, list_of, text_of
from evalgate.targets.http_protocol import HttpProtocol, OpenAIProtocol, agent_error
from evalgate.targets.openai_parts import chat_part, why_not_in_chat
from evalgate.targets.usage import usage_from

# Of a message or a call. Any other field is kept, to be sent back.
_READ = ("role", "content", "refusal", "tool_calls", "function_call", "annotations", "index", "id", "type", "function")
_HOLDS_NO_REPLY = re.compile(r"reason|think|thought|signature|^(name|extra_content|provider_specific_fields|context)$")


class OpenAIChat(OpenAIProtocol):
    route = "/chat/completions"
    keys = HttpProtocol.keys | {"stream", "system"}
    end_event = "finish_reason or [DONE]"

    def begin(self) -> None:
        self._messages: list[dict[str, Any]] = []
        if self.system:
            self._messages.append({"role": "system", "content": self.system})
        self._last_reply: dict[str, Any] = {}
        self._echo: dict[str, Any] = {}  # its other fields, such as signed reasoning
        self._open_calls: dict[object, DraftCall] = {}  # by index, and by id

    def recall(self, message: dict[str, Any]) -> None:
        self._messages.append(message)

    def file_part(self, file: Attachment) -> Any:
        return chat_part(file)

    def why_unsendable(self, files: Files, row: Columns) -> Problem | None:
        return why_not_in_chat(files)

    def ask(self, message: str, files: Files) -> Request:
        self._messages.append({"role": "user", "content": self.content(message, files)})
        return self._request()

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        # The calls enter the history only here: servers refuse one that has no result after it.
        for number, call in enumerate(calls):
            call.id = call.id or f"call_{len(self._messages)}_{number}"
        self._last_reply |= self._echo | {"tool_calls": [_call_json(call) for call in calls]}
        for call in calls:
            self._messages.append({"role": "tool", "tool_call_id": call.id, "content": as_text(call.result)})
        return self._request()

    def _request(self) -> Request:
        self._open_calls = {}
        self._echo = {}
        body: dict[str, Any] = {"model": self.config.model, "messages": self._messages}
        if self.config.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return self.post(body)

    def read_document(self, draft: Draft, document: Any) -> None:
        self._read_envelope(draft, document)
        choice = document["choices"][0]
        self._read_choice(draft, choice, choice.get("message") or {})
        if not (choice.get("message") or draft.cut_short):  # Gemini sends none if its filter blocked the reply
            raise KeyError("message")

    def read_event(self, draft: Draft, event: Event) -> None:
        if event.name == "error":
            raise agent_error(event.data)
        if event.data.strip() == "[DONE]":
            draft.closed = draft.saw_end = bool(draft.text)  # each choice leaves a piece, if only an empty one
        elif event.data.strip():
            chunk = event.json()
            self._read_envelope(draft, chunk)
            if "choices" not in chunk and "usage" not in chunk:
                draft.pass_over(chunk)
            for choice in list_of(chunk.get("choices")):
                if not choice.get("index"):
                    message = choice.get("delta", choice.get("message"))
                    if message is None:
                        message = {}
                    self._read_choice(draft, choice, message)

    def _read_envelope(self, draft: Draft, envelope: Any) -> None:
        if envelope.get("error"):
            raise agent_error(envelope["error"])
        draft.model = envelope.get("model") or draft.model
        draft.usage = usage_from(envelope.get("usage")) or draft.usage

    def _read_choice(self, draft: Draft, choice: Any, message: Any) -> None:
        content = message.get("content")
        if isinstance(content, list):
            draft.hints_at_calls |= any("tool" in text_of(part.get("type")) for part in content)
        spoken = (message.get("audio") or {}).get("transcript")
        draft.text.append(content_text(content) or text_of(message.get("refusal")) or text_of(spoken))
        has_other_field = any(message[key] and not _HOLDS_NO_REPLY.search(key) for key in message.keys() - _READ)
        if has_other_field or choice.get("text") or choice.get("messages"):
            draft.pass_over(choice)
        _keep_unread(self._echo, message)
        context = message.get("context")
        if isinstance(context, dict):  # Azure OpenAI's, where it searches a team's data
            for citation in list_of(context.get("citations")):
                draft.retrieved(citation.get("filepath") or citation.get("url"), citation.get("content"))
        pieces = list_of(message.get("tool_calls"))
        if message.get("function_call") and not pieces:  # the form before `tools`
            pieces = [{"index": 0, "function": message["function_call"]}]
        for piece in pieces:
            if "message" in choice:
                self._open_calls.clear()  # each of these is a whole call
            self._read_call(draft, piece)
        reason = text_of(choice.get("finish_reason"))
        if reason == "error":
            raise agent_error(choice.get("error") or "finish_reason: error")
        if reason:
            draft.saw_end = True
            draft.stopped_by(reason)

    def _read_call(self, draft: Draft, piece: Any) -> None:
        """Some servers number every call 0, or none at all, so a new id, name or object also starts a new call."""
        function = piece.get("function") or {}
        index = piece.get("index")
        call_id = text_of(piece.get("id"))
        name = text_of(function.get("name"))

        call = self._open_call(index, call_id)
        if call and call.id and not (call_id or call.arguments) and name and name != call.name:
            name = call.name + name  # the name comes in pieces too
            call.name = name
        if call is None or _starts_another_call(call, index, call_id, name):
            call = draft.call(len(draft.calls))
            self._open_calls[index] = call
            self._open_calls[call_id] = call

        arguments = as_text(function.get("arguments") or "")
        if arguments.lstrip().startswith("{") and _is_whole(call.arguments):
            sent_again = call_id and arguments == call.arguments
            was_placeholder = call.arguments == "{}" and not name
            if sent_again or was_placeholder:
                call.arguments = ""
            else:
                call = DraftCall(call.name)
                self._open_calls[index] = call
                draft.calls[len(draft.calls)] = call
        call.id = call_id or call.id
        call.name = name or call.name
        call.arguments += arguments
        _keep_unread(call.echo, piece)

    def _open_call(self, index: object, call_id: str) -> DraftCall | None:
        """The call that a piece may continue: that of its index or, if it has none, of its id."""
        if index is None and call_id:
            for call in self._open_calls.values():
                if call.id == call_id:
                    return call
        return self._open_calls.get(index)

    def finish(self, draft: Draft) -> None:
        self._last_reply = {"role": "assistant", "content": "".join(draft.text)}
        self._messages.append(self._last_reply)


def _starts_another_call(call: DraftCall, index: object, call_id: str, name: str) -> bool:
    """Whether a piece with this index, id and name is no part of the open call."""
    if call_id and not call.id:  # the id may come late
        return bool(name) and call.name not in ("", name)
    if call_id:
        return call_id != call.id
    if not name:
        return False
    return index is None or call.name not in ("", name)


def _is_whole(arguments: str) -> bool:
    with suppress(ValueError):
        return arguments.rstrip().endswith("}") and isinstance(parse_json(arguments), dict)
    return False


def _keep_unread(kept: dict[str, Any], piece: Any) -> None:
    """Adds the fields that we do not read to `kept`. A text or a list may arrive in pieces."""
    for key, value in piece.items():
        if not value or key in _READ:
            continue
        if isinstance(value, str | list) and isinstance(kept.get(key), type(value)):
            kept[key] = kept[key] + value
        else:
            kept[key] = value


def _call_json(call: DraftCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": as_text(call.arguments)}
    return call.echo | {"id": call.id, "type": "function", "function": function}
