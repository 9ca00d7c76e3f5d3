"""The server of Google's Agent Development Kit. Each conversation is a user of its own, since users share state."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from evalgate.base.attachments import Attachment, Files
from evalgate.base.errors import AttemptFailed, Problem
from evalgate.base.json_values import as_text, parse_json
from evalgate.base.records import Usage
from evalgate.config.columns import SESSION_STATE
from evalgate.net.messages import Event, Request
from evalgate.targets.content import content_text, reply_text
from evalgate.targets.draft import Draft, DraftCall, list_of, text_of
from evalgate.targets.http_protocol import HttpProtocol, agent_error, refuse_files_in_answer
from evalgate.targets.usage import sum_usage, usage_from

_CONFIRMATION = "adk_request_confirmation"
_QUESTION = "adk_request_input"
_SIGN_IN = "adk_request_credential"
# ADK gives Gemini's finish reason as an error's code, if no content came with it.
_FILTERS = ("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "RECITATION", "JAILBREAK", "MODEL_ARMOR")
_BAD_ENDINGS = (
    "MAX_TOKENS",
    "MALFORMED_FUNCTION_CALL",
    "UNEXPECTED_TOOL_CALL",
    "TOO_MANY_TOOL_CALLS",
    "LANGUAGE",
    "OTHER",
    "NO_IMAGE",
    "BLOCKED_REASON_UNSPECIFIED",
)


class ADK(HttpProtocol):
    keys = HttpProtocol.keys | {"agent", "approve", "stream"}
    end_event = "a whole event of the model's"

    def begin(self) -> None:
        self._user = (self.config.body or {}).get("userId") or f"evalgate-{uuid4()}"
        self._usage: list[Usage | None] = []
        self._is_whole = False  # the last event was no piece of a later one
        self._errors: dict[str, Any] = {}  # the events of those that no later event has made good, by node
        self._last_result: Any = None  # of a tool that ended the turn
        self._questions: list[Any] = []  # the calls by which a workflow waits for the user
        self._approvals: dict[object, str] = {}  # by id, the name of the call that asked

    def validate(self) -> None:
        super().validate()
        if not self.config.agent:
            raise ValueError("nothing says which app to test. Set `agent` to the name of its folder")

    def unseen_calls(self) -> Problem:
        cause = "the calls and tokens of an agent inside an `AgentTool`"
        return Problem(cause, "Ban that agent's own name, or test it apart")

    def row_columns(self, folder: Path) -> set[str]:
        return {SESSION_STATE}

    def opening(self) -> Request:
        app = quote(self.config.agent or "", safe="")
        user = quote(self._user, safe="")
        body = {}
        if state := self.row.get(SESSION_STATE):
            body["state"] = state
        return Request(body, path=self.url_of(f"/apps/{app}/users/{user}/sessions"))

    def read_opening(self, body: str) -> None:
        self.session = text_of(parse_json(body)["id"])

    def text_part(self, text: str) -> Any:
        return {"text": text}

    def file_part(self, file: Attachment) -> Any:
        described = {"mimeType": file.media_type, "displayName": file.name}
        if file.link:
            return {"fileData": described | {"fileUri": file.link}}
        return {"inlineData": described | {"data": file.base64()}}

    def ask(self, message: str, files: Files) -> Request:
        if self._questions:
            refuse_files_in_answer(files)
            return self._run([{"functionResponse": _reply_to(question, message)} for question in self._questions])
        return self._run(self.parts(message, files))

    def answer(self, calls: Sequence[DraftCall]) -> Request:
        return self._run([{"functionResponse": self._response_to(call)} for call in calls])

    def _response_to(self, call: DraftCall) -> dict[str, Any]:
        if call.approval:
            response = {"confirmed": call.approval == "approved"}
            return {"id": call.approval_id, "name": self._approvals[call.approval_id], "response": response}
        response = call.result if isinstance(call.result, dict) else {"result": call.result}
        return {"id": call.id, "name": call.name, "response": response}

    def _run(self, parts: list[Any]) -> Request:
        self._usage = []
        self._is_whole = False
        self._errors = {}
        self._last_result = None
        self._questions = []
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
        parts = list_of((event.get("content") or {}).get("parts"))
        for part in parts:
            self._read_part(draft, part, event)
        # Whatever the role: a workflow's message and a tool's last word have the user's, and a callback's has none.
        if event.get("author") != "user":
            draft.say(content_text(parts), len(draft.parts))
        self._read_output(draft, event)
        if counts := event.get("usageMetadata"):
            self._usage.append(usage_from(counts))
            draft.usage = sum_usage(self._usage)
        grounding = event.get("groundingMetadata") or {}
        if queries := grounding.get("webSearchQueries"):  # Gemini runs this tool itself
            draft.calls[len(draft.calls)] = DraftCall("google_search", arguments={"queries": queries}, answered=True)
        for chunk in list_of(grounding.get("groundingChunks")):
            source = chunk.get("retrievedContext") or chunk.get("web") or {}
            draft.retrieved(source.get("uri"), source.get("text") or source.get("title"))
        draft.model = event.get("modelVersion") or draft.model
        has_answered = bool(parts) or event.get("output") is not None
        if has_answered:
            self._forget_errors_before(event)
        self._read_ending(draft, event)
        if has_answered or event.get("errorCode") or event.get("finishReason"):
            self._is_whole = True

    def _read_output(self, draft: Draft, event: Any) -> None:
        """A workflow's own output is part of the reply. What one node hands to the next is not."""
        node = event.get("nodeInfo") or {}
        if event.get("output") is None or node.get("messageAsOutput"):
            return
        if all("/" in path for path in list_of(node.get("outputFor")) or [_node_of(event)]):
            draft.pass_over(event)
            return
        text = reply_text(event["output"])
        if text not in draft.messages()[-1:]:
            draft.say(text, len(draft.parts))

    def _read_ending(self, draft: Draft, event: Any) -> None:
        code = text_of(event.get("errorCode"))
        if code.removeprefix("IMAGE_") in _FILTERS:
            draft.filtered()
            draft.closed = False
        elif code.removeprefix("IMAGE_") in _BAD_ENDINGS:
            draft.cut_short = code
        elif code:
            self._errors[_node_of(event)] = event
        elif not draft.cut_short:
            draft.stopped_by(event.get("finishReason"))

    def _forget_errors_before(self, event: Any) -> None:
        """A node that failed may be tried again. A run goes on after an exception only if that was dealt with."""
        for node, error in list(self._errors.items()):
            was_exception = error["errorCode"].endswith(("Error", "Exception"))
            if was_exception or node == _node_of(event):
                del self._errors[node]

    def _read_part(self, draft: Draft, part: Any, event: Any) -> None:
        if call := part.get("functionCall"):
            self._read_call(draft, call)
        elif result := part.get("functionResponse"):
            call = (draft.calls | draft.decided).get(result.get("id"))
            # Until it is confirmed, its result is only the refusal to run it.
            if call and (not call.approval or call.id in draft.decided):
                call.settle(result.get("response"))
                if (event.get("actions") or {}).get("skipSummarization"):
                    self._last_result = result.get("response")
        elif code := part.get("executableCode"):
            draft.calls[len(draft.calls)] = DraftCall("code_execution", arguments=code, answered=True)
        elif part.get("inlineData") or part.get("fileData"):
            draft.pass_over("a file")

    def _read_call(self, draft: Draft, call: Any) -> None:
        if call["name"] == _SIGN_IN:
            raise AttemptFailed("error_event", "the agent waits for the user to sign in to one of its tools")
        if call["name"] == _CONFIRMATION:
            self._decide(draft, call, call["args"]["originalFunctionCall"])
        elif call["name"] != _QUESTION:
            key = call.get("id") or len(draft.calls)
            draft.calls[key] = DraftCall(call["name"], call.get("id"), call.get("args", {}))
        elif "confirmed" in _answer_schema(call).get("properties", ()) and "tool_name" in _payload(call):
            payload = _payload(call)  # of a tool that is a workflow's node
            self._decide(draft, call, {"id": call["id"], "name": payload["tool_name"], "args": payload["args"]})
        else:
            self._questions.append(call)
            draft.say(call["args"].get("message") or as_text(call["args"].get("payload") or ""), len(draft.parts))

    def _decide(self, draft: Draft, request: Any, asked: Any) -> None:
        original = draft.calls.setdefault(asked["id"], DraftCall(asked["name"], asked["id"], asked.get("args", {})))
        original.result = None
        original.answered = False
        self._approvals[request["id"]] = request["name"]
        self.decide(original, request["id"])

    def finish(self, draft: Draft) -> None:
        if self._errors:
            error = next(iter(self._errors.values()))
            cause = text_of(error.get("errorMessage")) or "the model failed"
            raise agent_error({"code": error["errorCode"], "message": cause})
        said = draft.messages()
        is_waiting = not all(call.answered for call in draft.calls.values())
        if not (said or is_waiting) and self._last_result:
            said = [reply_text(self._last_result.get("result", self._last_result) or "")]
        draft.text = ["\n\n".join(said)]
        if self._questions:
            draft.cut_short = "it was interrupted"
        if draft.decided and not self._usage:
            draft.usage = Usage(input_tokens=0, output_tokens=0)


def _node_of(event: Any) -> str:
    return text_of((event.get("nodeInfo") or {}).get("path") or event.get("author"))


def _answer_schema(question: Any) -> Any:
    return question["args"].get("response_schema") or {}


def _payload(question: Any) -> dict[str, Any]:
    payload = question["args"].get("payload")
    return payload if isinstance(payload, dict) else {}


def _reply_to(question: Any, message: str) -> dict[str, Any]:
    """The user's message as the answer to a question. It is JSON, if that asks for something other than text."""
    value: Any = message
    if _answer_schema(question).get("type", "string") != "string":
        with suppress(ValueError):
            value = parse_json(message)
    response = value if isinstance(value, dict) else {"result": value}
    return {"id": question["id"], "name": _QUESTION, "response": response}
