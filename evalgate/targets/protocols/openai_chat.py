"""OpenAI Chat Completions, and the many servers that imitate it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from evalgate.base.json_values import as_text, parse_json
from evalgate.net.messages import Event, Request
from evalgate.targets.draft import Draft, DraftCall, list_of, text_of
from evalgate.targets.http_protocol import HttpProtocol, agent_error
from evalgate.targets.openai_protocol import OpenAIProtocol
from evalgate.targets.usage import usage_from

_READ = ("role", "content", "refusal", "tool_calls", "function_call", "annotations", "index", "id", "type", "function")


class OpenAIChat(OpenAIProtocol):
    route = "/chat/completions"
    keys = HttpProtocol.keys | {"stream", "system"}
    end_event = "finish_reason or [DONE]"

    def begin(self) -> None:
        self._messages: list[dict[str, Any]] = [{"role": "system", "content": self.system}] if self.system else []
        self._last_reply: dict[str, Any] = {}
        self._echo: dict[str, Any] = {}  # its other fields, such as signed reasoning
        self._open_calls: dict[object, DraftCall] = {}  # by index

    def recall(self, message: dict[str, Any]) -> None:
        self._messages.append(message)

    def ask(self, message: str) -> Request:
        self._messages.append({"role": "user", "content": message})
        return self._request()

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        # The calls enter the history only here: servers refuse one that has no result after it.
        for number, call in enumerate(calls):
            call.id = call.id or f"call_{len(self._messages)}_{number}"
        self._last_reply |= self._echo | {"tool_calls": [_spelled(call) for call in calls]}
        self._messages += [{"role": "tool", "tool_call_id": call.id, "content": as_text(call.result)} for call in calls]
        return self._request()

    def _request(self) -> Request:
        self._open_calls, self._echo = {}, {}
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
        _keep_unread(self._echo, said)
        if isinstance(context := said.get("context"), dict):  # Azure OpenAI's, where it searches a team's data
            for cited in list_of(context.get("citations")):
                draft.retrieved(cited.get("filepath") or cited.get("url"), cited.get("content"))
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
        # Some servers number every call 0, or none at all; a new id, name or object starts a new call.
        function = piece.get("function") or {}
        index, call_id, name = piece.get("index"), text_of(piece.get("id")), text_of(function.get("name"))
        known = (each for each in self._open_calls.values() if index is None and call_id and each.id == call_id)
        call = next(known, None) or self._open_calls.get(index)
        if call and call.id and not (call_id or call.arguments) and name and name != call.name:
            name = call.name = call.name + name  # it comes in pieces too
        if call is None or (call_id != call.id if call_id else name and (index is None or call.name not in ("", name))):
            call = self._open_calls[index] = self._open_calls[call_id] = draft.call(len(draft.calls))
        more = as_text(function.get("arguments") or "")
        if more.lstrip().startswith("{") and _is_whole(call.arguments):
            if (call_id and more == call.arguments) or (call.arguments == "{}" and not name):
                call.arguments = ""  # they were sent again, or only held the place
            else:
                call = self._open_calls[index] = draft.calls[len(draft.calls)] = DraftCall(call.name)
        call.id = call_id or call.id
        call.name = name or call.name
        call.arguments += more
        _keep_unread(call.echo, piece)

    def finish(self, draft: Draft) -> None:
        self._last_reply = {"role": "assistant", "content": "".join(draft.text)}
        self._messages.append(self._last_reply)


def _is_whole(arguments: str) -> bool:
    with suppress(ValueError):
        return arguments.rstrip().endswith("}") and isinstance(parse_json(arguments), dict)
    return False


def _keep_unread(kept: dict[str, Any], piece: Any) -> None:
    for key, value in piece.items():
        if value and key not in _READ:
            grows = isinstance(value, str | list) and isinstance(kept.get(key), type(value))
            kept[key] = kept[key] + value if grows else value


def _spelled(call: DraftCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": as_text(call.arguments)}
    return call.echo | {"id": call.id, "type": "function", "function": function}
