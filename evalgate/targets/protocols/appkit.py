"""The agents plugin of Databricks AppKit."""

from typing import Any

from evalgate.base.attachments import Files
from evalgate.net.messages import Request
from evalgate.targets.draft import Draft, DraftCall, list_of
from evalgate.targets.http_protocol import EventProtocol, HttpProtocol, agent_error
from evalgate.targets.protocols.openai_responses import note_begun, pass_over_event, read_item

# A deployed app's proxy names the user. An app with no proxy before it serves nobody without this.
_CALLER = {"x-forwarded-user": "evalgate"}


class AppKit(EventProtocol):
    path = "/api/agents/chat"
    keys = HttpProtocol.keys | {"agent", "approve"}
    end_event = "response.completed"
    takes_tool_results = False
    concurrency = 4  # it refuses a user's sixth stream, and may count one that has just ended

    def reply_reports(self) -> set[str]:
        return {"tools"}

    def ask(self, message: str, files: Files) -> Request:
        return self.post({"message": message, "agent": self.config.agent, "threadId": self.session}, _CALLER)

    def read_document(self, draft: Draft, document: Any) -> None:
        if "output" not in document or document.get("error") or document.get("status") not in (None, "completed"):
            super().read_document(draft, document)
            return
        for item in list_of(document["output"]):
            read_item(draft, item)
        self.session = document.get("thread_id") or self.session

    def fold(self, draft: Draft, kind: str, data: Any) -> None:
        if kind == "response.output_text.delta":
            draft.say(data["delta"], data.get("item_id"))
        elif kind == "response.output_item.added":
            note_begun(draft, data.get("item"))
        elif kind == "response.output_item.done":
            read_item(draft, data["item"])
        elif kind == "appkit.metadata":
            self.session = data["data"].get("threadId") or self.session
            draft.trace_id = data["data"].get("mlflowTraceId") or draft.trace_id
        elif kind == "appkit.approval_pending":
            draft.side_requests.append(self._decision(draft, data))
        elif kind == "response.failed":
            raise agent_error(data)
        elif kind == "response.completed":
            draft.end()
        else:
            pass_over_event(draft, kind, data)

    def _decision(self, draft: Draft, pending: Any) -> Request:
        """The answer to a request for approval. The stream stands still until it is sent."""
        name = pending["tool_name"]
        approval_id = pending["approval_id"]
        # The event names no call: take the first that still waits for this tool. A sub-agent's may not have been shown.
        waiting = [call for call in draft.calls.values() if call.name == name and not (call.answered or call.approval)]
        if waiting:
            call = waiting[0]
        else:
            call = draft.calls.setdefault(approval_id, DraftCall(name, arguments=pending.get("args")))
        decision = "approve" if self.decide(call, approval_id) else "deny"
        body = {"streamId": pending["stream_id"], "approvalId": approval_id, "decision": decision}
        return Request(body, headers=_CALLER, path="approve")

    def finish(self, draft: Draft) -> None:
        draft.text = draft.messages()[-1:]  # as AppKit's own evals have it
        for call in draft.calls.values():
            call.answered = True  # the app runs every tool itself
