"""The server of Google's Agent Development Kit. Each conversation is a user of its own, since users share state."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from evalgate.base.json_values import parse_json
from evalgate.base.records import Usage
from evalgate.net.messages import Event, Request
from evalgate.targets.content import content_text
from evalgate.targets.draft import Draft, DraftCall, list_of, read_ending, text_of
from evalgate.targets.http_protocol import HttpProtocol, agent_error
from evalgate.targets.usage import sum_usage, usage_from

_CONFIRMATION = "adk_request_confirmation"
_FILTERS = ("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "RECITATION")


class ADK(HttpProtocol):
    keys = HttpProtocol.keys | {"agent", "approve", "stream"}
    end_event = "a whole event of the model's"

    def begin(self) -> None:
        self._user = (self.config.body or {}).get("userId") or f"evalgate-{uuid4()}"
        self._usage: list[Usage | None] = []
        self._is_whole = False  # the last event was no piece of a later one

    def validate(self) -> None:
        super().validate()
        if not self.config.agent:
            raise ValueError("nothing says which app to test. Set `agent` to the name of its folder")

    def opening(self) -> Request:
        app = quote(self.config.agent or "", safe="")
        user = quote(self._user, safe="")
        return Request({}, path=self.url_of(f"/apps/{app}/users/{user}/sessions"))

    def read_opening(self, body: str) -> None:
        self.session = text_of(parse_json(body)["id"])

    def ask(self, message: str) -> Request:
        return self._run([{"text": message}])

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        return self._run([{"functionResponse": _response_to(call)} for call in calls])

    def _run(self, parts: list[Any]) -> Request:
        self._usage = []
        self._is_whole = False
        body = {
            "appName": self.config.agent,
            "userId": self._user,
            "sessionId": self.session,
            "newMessage": {"role": "user", "parts": parts},
        }
        route = "/run_sse" if self.config.stream else "/run"
        return Request(body | (self.config.body or {}), path=self.url_of(route))

    def read_document(self, draft: Draft, document: Any) -> None:
        events = document if isinstance(document, list) else [document]
        for event in events:
            self._read(draft, event)
        if not self._is_whole:
            raise ValueError("it holds no event")

    def read_event(self, draft: Draft, event: Event) -> None:
        if event.name == "error":
            raise agent_error(event.data)
        if event.data.strip():
            self._read(draft, event.json())

    def read_close(self, draft: Draft) -> None:
        draft.saw_end = self._is_whole

    def _read(self, draft: Draft, event: Any) -> None:
        if event.get("error"):
            raise agent_error(event["error"])
        if event.get("partial"):
            self._is_whole = False
            return
        content = event.get("content") or {}
        parts = list_of(content.get("parts"))
        for part in parts:
            self._read_part(draft, part, content.get("role"))
        draft.parts[len(draft.parts)] = draft.text
        draft.text = []
        if counts := event.get("usageMetadata"):
            self._usage.append(usage_from(counts))
            draft.usage = sum_usage(self._usage)
        grounding = event.get("groundingMetadata") or {}
        for chunk in list_of(grounding.get("groundingChunks")):
            source = chunk.get("retrievedContext") or chunk.get("web") or {}
            draft.retrieved(source.get("uri"), source.get("text") or source.get("title"))
        draft.model = event.get("modelVersion") or draft.model
        code = text_of(event.get("errorCode"))
        if code in _FILTERS:
            draft.filtered()
            draft.closed = False
        elif code and code != "MAX_TOKENS":
            raise agent_error({"code": code, "message": text_of(event.get("errorMessage")) or "the model failed"})
        elif code or (event.get("finishReason") and not draft.cut_short):
            draft.cut_short, draft.warnings = read_ending(code or text_of(event["finishReason"]))
        if parts or code:
            self._is_whole = True

    def _read_part(self, draft: Draft, part: Any, role: object) -> None:
        if call := part.get("functionCall"):
            self._read_call(draft, call)
        elif result := part.get("functionResponse"):
            call = (draft.calls | draft.decided).get(result.get("id"))
            # Until it is confirmed, its result is only the refusal to run it.
            if call and (not call.approval or call.id in draft.decided):
                call.settle(result.get("response"))
        elif role == "model":
            draft.text.append(content_text([part]))

    def _read_call(self, draft: Draft, call: Any) -> None:
        if call["name"] != _CONFIRMATION:
            key = call.get("id") or len(draft.calls)
            draft.calls[key] = DraftCall(call["name"], call.get("id"), call.get("args", {}))
            return
        asked = call["args"]["originalFunctionCall"]
        original = draft.calls.setdefault(asked["id"], DraftCall(asked["name"], asked["id"], asked.get("args", {})))
        original.result = None
        original.answered = False
        self.decide(original, call["id"])

    def finish(self, draft: Draft) -> None:
        draft.text = ["\n\n".join(draft.messages())]
        if draft.decided and not self._usage:
            draft.usage = Usage(input_tokens=0, output_tokens=0)


def _response_to(call: DraftCall) -> dict[str, Any]:
    if call.approval:
        return {"id": call.approval_id, "name": _CONFIRMATION, "response": {"confirmed": call.approval == "approved"}}
    response = call.result if isinstance(call.result, dict) else {"result": call.result}
    return {"id": call.id, "name": call.name, "response": response}
