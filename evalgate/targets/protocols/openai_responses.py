"""OpenAI Responses, which Foundry's agents and MLflow's ResponsesAgent also speak."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from evalgate.base.attachments import Attachment, Files
from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import as_text
from evalgate.base.records import FILTERED
from evalgate.net.messages import Event, Request
from evalgate.targets.content import content_text
from evalgate.targets.draft import Draft, DraftCall, list_of, text_of
from evalgate.targets.http_protocol import WRONG_SHAPE, EventProtocol, HttpProtocol, OpenAIProtocol, agent_error
from evalgate.targets.usage import usage_from

_WITH_TRACE_ID = {"x-mlflow-return-trace-id": "true"}
_APPROVAL = "mcp_approval_request"
_ENDS = ("response.completed", "response.failed", "response.incomplete", "response.cancelled")
_PROGRESS = re.compile(r"reasoning|_call|mcp_|queued|created|in_progress|keepalive|ping")
_TEXT_PROGRESS = ("response.content_part.", "response.output_text.")


class OpenAIResponses(OpenAIProtocol, EventProtocol):
    """Continues by `previous_response_id`, and sends again whatever the server does not hold."""

    keys = HttpProtocol.keys | {"stream", "system", "approve"}
    route = "/responses"
    end_event = "response.completed"

    def begin(self) -> None:
        self._input: list[dict[str, Any]] = []  # all that was said after the response that `session` names
        self._stored_id: str | None = None  # of the latest response
        self._items: dict[object, Any] = {}  # of the latest response
        self._reply_at = 0  # where in `_input` it starts
        self._announced = False  # its stream began as OpenAI's do, and so must end as they do

    def default_urls(self, base: str) -> list[str]:
        if urlsplit(base).path.rstrip("/").endswith("/invocations"):
            return [base]
        return super().default_urls(base)

    def own_fields(self) -> dict[str, Any]:
        """The fields that say who is asked, on every request. Those that are None are left out."""
        return {"model": self.config.model, "instructions": self.system}

    def recall(self, message: dict[str, Any]) -> None:
        if isinstance(message.get("content"), str):
            message = _message(message["role"], message["content"])
        self._input.append(message)

    def recall_with_files(self, message: dict[str, Any], files: Files) -> None:
        self._input.append(_message("user", self.parts(message["content"], files)))

    def text_part(self, text: str) -> Any:
        return {"type": "input_text", "text": text}

    def file_part(self, file: Attachment) -> Any:
        if file.kind == "image":
            return {"type": "input_image", "image_url": file.url(), "detail": file.detail or "auto"}
        if file.link:
            return {"type": "input_file", "file_url": file.link}
        return {"type": "input_file", "filename": file.name, "file_data": file.url()}

    def ask(self, message: str, files: Files) -> Request:
        self._input.append(_message("user", self.content(message, files)))
        return self._request()

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        if self._stored_id:
            self._continue_from_stored()
        else:
            self._repeat_calls(calls)
        for call in calls:
            if call.approval:
                self._input.append(_approval_item(call))
            else:
                self._input.append(_output_item(call))
        return self._request()

    def _continue_from_stored(self) -> None:
        self.session = self._stored_id
        self._input = []

    def _repeat_calls(self, calls: Sequence[DraftCall]) -> None:
        """Puts the calls, and the reasoning before them, into the input, for a server that stores no response."""
        # Reasoning that is not encrypted is only a pointer into a store that this server does not keep.
        reasoning = [item for item in self._items.values() if item.get("encrypted_content")]
        self._input[self._reply_at : self._reply_at] = reasoning
        for call in calls:
            if call.approval:
                self._input.append(self._items[call.id])
            else:
                self._input.append(_call_item(call))

    def _request(self) -> Request:
        self._items = {}
        self._reply_at = len(self._input)
        self._announced = False
        self._stored_id = None
        body = self.own_fields() | {"input": self._input, "previous_response_id": self.session}
        if self.config.stream:
            body["stream"] = True
        if any(tool.get("type") == "file_search" for tool in self.declared_tools()):
            body["include"] = ["file_search_call.results"]
        return self.post(body, _WITH_TRACE_ID)

    def read_event(self, draft: Draft, event: Event) -> None:
        # MLflow's AgentServer passes an agent's items on, with no response around them.
        if event.data.strip() == "[DONE]" and self._items and not self._announced:
            draft.saw_end |= draft.partial_calls.keys() <= draft.calls.keys()
        super().read_event(draft, event)

    def read_document(self, draft: Draft, document: Any) -> None:
        for item in list_of(document.get("output")):  # first, since a failed response may hold calls
            self._read_item(draft, item)
        self._read_response(draft, document, document.get("status"))
        if document["output"] is None or document.get("output_text") or document.get("custom_outputs"):
            draft.pass_over(document)

    def fold(self, draft: Draft, kind: str, data: Any) -> None:
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            draft.say(data["delta"], data.get("item_id"))
        elif kind in ("response.created", "response.in_progress"):
            self._announced = True
        elif not kind:
            draft.trace_id = text_of(data.get("trace_id")) or draft.trace_id
            if "trace_id" not in data:
                draft.pass_over(data)
        elif kind == "response.output_item.added":
            note_begun(draft, data.get("item"))
        elif kind == "response.output_item.done":
            self._read_item(draft, self._with_unique_ids(draft, data["item"]))
        elif kind in _ENDS:
            self._read_end(draft, kind, data.get("response") or {})
        else:
            pass_over_event(draft, kind, data)

    def _read_end(self, draft: Draft, kind: str, response: Any) -> None:
        items = list_of(response.get("output"))
        if any(item["type"] == "message" for item in items):
            draft.parts.clear()
        for item in items:
            self._read_item(draft, item)
        status = kind.removeprefix("response.")
        if status == "completed":
            status = response.get("status")
        self._read_response(draft, response, status)
        draft.end()

    def _with_unique_ids(self, draft: Draft, item: Any) -> Any:
        """Renames an item that has another's id, so that an agent with hard-coded ids loses no message or call."""
        earlier = self._items.get(item.get("id"))
        if not earlier or all(earlier.get(key) == item.get(key) for key in ("content", "name", "arguments")):
            return item
        read_item(draft, earlier)  # the later one's deltas have been added to it
        renamed = dict(item)
        if "output" not in item:
            for key in ("id", "call_id"):
                if key in item and item[key] == earlier.get(key):
                    renamed[key] = f"{item[key]}~{len(self._items)}"
        return renamed

    def _read_item(self, draft: Draft, item: Any) -> None:
        read_item(draft, item)
        self._items[item.get("id") or len(self._items)] = item
        if item["type"] == _APPROVAL:
            self.decide(draft.call(item["id"]), item["id"])

    def _read_response(self, draft: Draft, response: Any, status: str | None) -> None:
        error = response.get("error")
        reason = (response.get("incomplete_details") or {}).get("reason")
        if reason == FILTERED or (isinstance(error, dict) and error.get("code") == FILTERED):
            draft.usage = usage_from(response.get("usage"))
            draft.filtered()
            return
        if error:
            raise agent_error(error)
        if status == "incomplete":
            cause = as_text(reason or "no reason was given")
            raise AttemptFailed("error_event", "the agent left its response incomplete", cause)
        if status not in (None, "completed"):
            raise agent_error(f"the response's status is {status}")
        stored = response.get("store") is not False and (self.config.body or {}).get("store") is not False
        self._stored_id = text_of(response.get("id")) if stored else None
        draft.model = response.get("model") or None
        draft.usage = usage_from(response.get("usage"))
        draft.trace_id = (response.get("metadata") or {}).get("trace_id") or draft.trace_id

    def finish(self, draft: Draft) -> None:
        draft.text = draft.messages()
        if draft.trace_id == "MLFLOW_NO_OP_SPAN_TRACE_ID":  # its tracing is off
            draft.trace_id = None
        _read_file_searches(draft)
        # A response with an open call cannot be continued by a message, so the next one branches off before it.
        if self._stored_id and all(call.answered for call in draft.calls.values()):
            self._continue_from_stored()
            return
        for call in draft.calls.values():
            if call.result is not None:
                self._input += [_call_item(call), _output_item(call)]
        self._input += [_message("assistant", text) for text in draft.text]


def read_item(draft: Draft, item: Any) -> None:
    """Folds one finished output item. Reading it again changes nothing."""
    kind = text_of(item["type"])
    key = item.get("approval_request_id") or item.get("call_id") or item.get("id")
    if kind == "message":
        _read_message(draft, key, item["content"])
    elif kind == "mcp_list_tools":
        for tool in list_of(item.get("tools")):
            described = {"description": tool.get("description") or "", "parameters": tool.get("input_schema") or {}}
            draft.tools[tool["name"]] = {"name": tool["name"], **described}
    elif kind.endswith("_call_output") and key in draft.calls:
        draft.calls[key].settle(item.get("output"))
    elif kind.endswith("_call") or kind == _APPROVAL:
        _read_call(draft, key, kind, item)
    elif kind not in ("reasoning", "compaction"):
        draft.pass_over(item)


def pass_over_event(draft: Draft, kind: str, data: Any) -> None:
    """Notes an event that is not read, unless it only tells of the progress of thinking or of a call."""
    holds_text = data.get("text") or (data.get("part") or {}).get("text")
    if not _PROGRESS.search(kind) and (holds_text or not kind.startswith(_TEXT_PROGRESS)):
        draft.pass_over(data)


def _read_message(draft: Draft, key: Any, content: Any) -> None:
    if key not in draft.parts:
        draft.parts.pop(None, None)  # its deltas named no item
    draft.parts[key or len(draft.parts)] = [content_text(content)]


def _read_call(draft: Draft, key: Any, kind: str, item: Any) -> None:
    call = draft.call(key or len(draft.calls))
    if kind == "function_call":
        call.name = item["name"]
    else:
        call.name = item.get("name") or kind[: -len("_call")]
    call.id = key
    call.arguments = _arguments_of(item)
    call.echo = {name: item[name] for name in ("extra_content", "namespace") if name in item}
    if kind != "function_call":  # the server has this tool, whether or not it has listed it
        draft.tools.setdefault(call.name, {"name": call.name})
    if kind not in ("function_call", _APPROVAL):  # a hosted tool, which the server ran itself
        result = item.get("output") or item.get("results") or item.get("outputs") or item.get("error")
        call.settle(result or call.result)


def _arguments_of(item: Any) -> Any:
    """A call's arguments, which each hosted tool keeps under a name of its own."""
    for name in ("arguments", "input", "action"):
        if name in item:
            return item[name]
    return {name: item[name] for name in ("queries", "code") if name in item}


def _read_file_searches(draft: Draft) -> None:
    """Adds the passages that `file_search` found to the context."""
    for call in draft.calls.values():
        if call.name != "file_search" or not isinstance(call.result, list):
            continue
        for passage in call.result:
            if isinstance(passage, dict):
                draft.retrieved(passage.get("filename") or passage.get("file_id"), passage.get("text"))


def note_begun(draft: Draft, item: Any) -> None:
    """Notes a call that has only begun, which counts if the turn breaks off."""
    scratch = Draft()
    with suppress(*WRONG_SHAPE):  # servers leave much out of an item that has only begun
        read_item(scratch, item)
    draft.partial_calls |= scratch.calls


def _message(role: str, content: Any) -> dict[str, Any]:
    return {"type": "message", "role": role, "content": content}


def _call_item(call: DraftCall) -> dict[str, Any]:
    item = {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": as_text(call.arguments)}
    return item | call.echo


def _output_item(call: DraftCall) -> dict[str, Any]:
    return {"type": "function_call_output", "call_id": call.id, "output": as_text(call.result)}


def _approval_item(call: DraftCall) -> dict[str, Any]:
    return {"type": "mcp_approval_response", "approval_request_id": call.id, "approve": call.approval == "approved"}
