"""Agent2Agent over JSON-RPC, in versions 0.3 and 1.0."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

import httpx2

from evalgate.base.attachments import Attachment, Files
from evalgate.base.errors import AttemptFailed
from evalgate.base.json_values import as_text
from evalgate.net.messages import Event, Request
from evalgate.targets.content import content_text
from evalgate.targets.draft import Draft, list_of, text_of
from evalgate.targets.http_protocol import HttpProtocol, agent_error

_CARD = "/.well-known/agent-card.json"
_OTHER_VERSION = (-32601, -32009)  # no such method; version not supported
_WRAPPERS = ("task", "message", "statusUpdate", "artifactUpdate")
_FAILED = ("failed", "rejected", "canceled", "cancelled", "auth-required")
_STATES = (*_FAILED, "submitted", "working", "completed", "input-required")


class A2A(HttpProtocol):
    keys = HttpProtocol.keys | {"stream"}
    end_event = "a message, or a task's final state"
    takes_tool_results = False

    def begin(self) -> None:
        self._version_1: bool | None = None  # None if no card told, and then 0.3 is tried first
        self._address: str | None = None
        self._text = ""  # this turn's message
        self._files: Files = ()
        self._task: str | None = None  # this turn's
        self._open_task: str | None = None  # one that waits for the user's next message
        self._status: Any = None  # with which it began to wait
        self._artifacts: dict[object, str] = {}  # that it had by then
        self._remark = ""  # the latest status message

    def reply_reports(self) -> set[str]:
        return set()

    def card_addresses(self, url: httpx2.URL) -> Sequence[str]:
        paths = dict.fromkeys([url.path.rstrip("/") + _CARD, _CARD, "/.well-known/agent.json"])
        return [str(url.copy_with(path=path)) for path in paths]

    def read_card(self, url: httpx2.URL, card: Any) -> None:
        """Of the card's URL only the path counts. Its host is often production's, or the agent's own localhost."""
        main = {"url": card.get("url"), "transport": card.get("preferredTransport") or "JSONRPC"}
        for offer in [*list_of(card.get("supportedInterfaces")), main, *list_of(card.get("additionalInterfaces"))]:
            if offer.get("url") and offer.get("protocolBinding", offer.get("transport")) == "JSONRPC":
                version = text_of(offer.get("protocolVersion") or card.get("protocolVersion"))
                if version:
                    self._version_1 = not version.startswith("0.")
                else:
                    self._version_1 = None
                path = urlsplit(offer["url"]).path
                if self.config.path is None and path.startswith(url.path.rstrip("/") + "/"):
                    self._address = str(url.copy_with(path=path))
                return

    def text_part(self, text: str) -> Any:
        if self._version_1:
            return {"text": text}
        return {"kind": "text", "text": text}

    def file_part(self, file: Attachment) -> Any:
        if self._version_1:
            content = {"url": file.link} if file.link else {"raw": file.base64()}
            return content | {"filename": file.name, "mediaType": file.media_type}
        content = {"uri": file.link} if file.link else {"bytes": file.base64()}
        return {"kind": "file", "file": content | {"name": file.name, "mimeType": file.media_type}}

    def ask(self, message: str, files: Files) -> Request:
        self._text = message
        self._files = files
        self._remark = ""
        self._task = None
        return self._request()

    def _request(self) -> Request:
        ids = {"messageId": str(uuid4()), "contextId": self.session, "taskId": self._open_task}
        message: dict[str, Any] = {name: value for name, value in ids.items() if value}
        message["parts"] = self.parts(self._text, self._files)
        params: dict[str, Any] = {"message": message}
        if self._version_1:
            method = "SendStreamingMessage" if self.config.stream else "SendMessage"
            message |= {"role": "ROLE_USER"}
        else:
            method = "message/stream" if self.config.stream else "message/send"
            message |= {"kind": "message", "role": "user"}
            params["configuration"] = {"blocking": True}
        return self._call(method, params | (self.config.body or {}))

    def _call(self, method: str, params: dict[str, Any]) -> Request:
        body = {"jsonrpc": "2.0", "id": str(uuid4()), "method": method, "params": params}
        version = "1.0" if self._version_1 else "0.3"
        return Request(body, headers={"A2A-Version": version}, path=self._address)

    def read_document(self, draft: Draft, document: Any) -> None:
        self._read(draft, document, streamed=False)
        if not draft.saw_end:
            self._poll(draft)

    def _poll(self, draft: Draft) -> None:
        if self._task is None:
            raise KeyError("id")
        method = "GetTask" if self._version_1 else "tasks/get"
        draft.next_request = self._call(method, {"id": self._task})
        draft.pause_s = min(2 * draft.pause_s or 0.1, 2)

    def read_event(self, draft: Draft, event: Event) -> None:
        if event.name == "error" and not event.data.startswith("{"):
            raise agent_error(event.data)
        if event.data.strip():
            self._read(draft, event.json(), streamed=True)

    def _read(self, draft: Draft, envelope: Any, *, streamed: bool) -> None:
        if error := envelope.get("error"):
            wants_other_version = isinstance(error, dict) and error.get("code") in _OTHER_VERSION
            if self._version_1 is not None or not wants_other_version:
                raise agent_error(error)
            self._version_1 = True
            draft.next_request = self._request()
            draft.end()
            return
        result = _unwrapped(envelope["result"])
        self.session = result.get("contextId") or self.session
        if "parts" in result:
            self._open_task = None
            self._remark = _text_in(draft, result)
            draft.end()
        elif "artifact" in result:
            self._read_artifact(draft, result["artifact"], append=result.get("append"))
        else:
            for artifact in list_of(result.get("artifacts")):
                self._read_artifact(draft, artifact, append=False)
            # A stream may open with the task as the last turn left it.
            is_stale = streamed and self._open_task and "id" in result and result["status"] == self._status
            if not is_stale:
                self._read_status(draft, result)

    def _read_artifact(self, draft: Draft, artifact: Any, *, append: bool) -> None:
        key = artifact.get("artifactId", len(draft.parts))
        if not append:
            draft.parts[key] = []
        draft.say(_text_in(draft, artifact), key)

    def _read_status(self, draft: Draft, task: Any) -> None:
        status = task["status"]
        state = status["state"].lower().removeprefix("task_state_").replace("_", "-")
        self._task = task.get("taskId") or task.get("id")
        if state not in _STATES:
            raise ValueError(f"the task's state is `{state}`")
        remark = ""
        if status.get("message"):
            remark = _text_in(draft, status["message"])
        if state in _FAILED:
            message = f"the agent's task ended as {state}"
            raise AttemptFailed("error_event", message, remark, retryable=state == "failed")
        history = list_of(task.get("history"))
        if not remark and state == "completed" and history and history[-1]["role"] in ("agent", "ROLE_AGENT"):
            remark = _text_in(draft, history[-1])
        self._remark = remark or self._remark
        if state in ("completed", "input-required"):
            self._open_task = None
            if state == "input-required":
                self._open_task = task.get("taskId") or task["id"]
            self._status = status
            draft.end()

    def finish(self, draft: Draft) -> None:
        """The reply is this turn's artifacts, and the agent's question if it has one; else its last message."""
        artifacts = {key: "".join(pieces) for key, pieces in draft.parts.items()}
        fresh = [text for key, text in artifacts.items() if text and text != self._artifacts.get(key)]
        if self._remark and (self._open_task or not fresh):
            fresh.append(self._remark)
        if self._open_task:
            self._artifacts |= artifacts
        else:
            self._artifacts = {}
        if not (fresh or artifacts or self._open_task) and self._task:
            draft.pass_over("the task ended with no artifact and no message")
        draft.text = ["\n\n".join(fresh)]


def _unwrapped(result: Any) -> Any:
    """The task, message or update in a result. Version 1.0 puts it under a key that names its kind."""
    for name in _WRAPPERS:
        if name in result:
            return result[name]
    return result


def _text_in(draft: Draft, holder: Any) -> str:
    """The text of a message or an artifact. Data parts count as their JSON, and files are left out."""
    pieces = []
    for part in list_of(holder["parts"]):
        metadata = part.get("metadata") or {}
        if metadata.get("adk_thought") or metadata.get("adk_type") in ("function_call", "function_response"):
            continue  # ADK sends its thinking and its calls as parts too
        if "data" in part:
            pieces.append(as_text(part["data"]))
        elif "text" in part:
            pieces.append(content_text(part["text"]))
        else:
            draft.pass_over(part)
    return "".join(pieces)
