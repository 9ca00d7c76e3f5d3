"""Files in an `http` target's template, and whether its body would really send them."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from evalgate.base.attachments import Attachment, Files
from evalgate.base.errors import AttemptFailed, Problem
from evalgate.base.json_values import as_text
from evalgate.config.columns import Columns
from evalgate.targets.agent import CaseInputs
from evalgate.targets.config import TargetConfig
from evalgate.targets.http_requests import render_request, template_of

_SEND_FILES = 'Add `"{{ files }}"` to it, or the `base64` of each'
_SEND_EARLIER_FILES = 'Send `"{{ messages }}"` whole, or the `files` of each message'


class FileInTemplate(dict[str, str]):
    """`data_url` is made only when a template names it, or `{{ files }}` would send each file twice."""

    def __init__(self, file: Attachment, content: str) -> None:
        super().__init__(name=file.name, media_type=file.media_type)
        self["url" if file.link else "base64"] = content

    def __missing__(self, key: str) -> str:
        if key != "data_url":
            raise KeyError(key)
        return self.get("url") or f"data:{self['media_type']};base64,{self['base64']}"


def why_no_files(config: TargetConfig) -> Problem | None:
    if "files" in template_of(config, "message").names:
        return None
    return Problem("its `body` does not send `files`", _SEND_FILES)


def why_unsendable(config: TargetConfig, files: Files, row: Columns) -> Problem | None:
    """Renders a request with a mark for each file's content, since a template may use only a name, or only one."""
    marks = [uuid4().hex for _ in files]
    try:
        sent = _trial_request(config, row, [{"role": "user", "content": ""}], list(map(FileInTemplate, files, marks)))
    except AttemptFailed as failure:
        return Problem(f"{failure} with it", _SEND_FILES)
    if all(mark in sent for mark in marks):
        return None
    return Problem("its `body` does not send the content of each file", _SEND_FILES)


def why_last_turn_fails(config: TargetConfig, case: CaseInputs, turns: Sequence[Files]) -> Problem | None:
    if "files" not in template_of(config, "message").names:  # then any file is refused
        return None
    messages = _marked_messages(config, case, turns)
    files = messages[-1].get("files", [])
    try:
        sent = _trial_request(config, case.row, messages, files)
    except AttemptFailed:
        if files or not _renders_with_a_file(config, case.row, messages):
            return None  # its files are not the cause
        return Problem("has no file, but its `body` needs one", "Write `{{ files[0].base64 if files else none }}`")

    for message in messages[:-1]:
        # After the first turn, the server has the file of a message that is not sent again.
        is_needed = len(turns) == 1 or message["content"] in sent
        if is_needed and not all(file["data_url"].rpartition(",")[2] in sent for file in message.get("files", ())):
            return Problem("follows a message with a file, which its `body` leaves out", _SEND_EARLIER_FILES)
    return None


def _marked_messages(config: TargetConfig, case: CaseInputs, turns: Sequence[Files]) -> list[dict[str, Any]]:
    """The conversation up to the last turn's message, with a mark for each text and for each file's content."""
    senders: list[tuple[str, Files]] = []
    if case.system or config.system:
        senders.append(("system", ()))
    for index, earlier in enumerate(case.history):
        senders.append((earlier["role"], (case.history_files or {}).get(index, ())))
    for files in turns:
        senders += [("user", files), ("assistant", ())]
    messages = []
    for role, files in senders[:-1]:
        message: dict[str, Any] = {"role": role, "content": uuid4().hex}
        if files:
            message["files"] = [FileInTemplate(file, uuid4().hex) for file in files]
        messages.append(message)
    return messages


def _renders_with_a_file(config: TargetConfig, row: Columns, messages: list[dict[str, Any]]) -> bool:
    try:
        _trial_request(config, row, messages, [FileInTemplate(Attachment("a.png", "image/png", ""), "")])
    except AttemptFailed:
        return False
    return True


def _trial_request(
    config: TargetConfig, row: Columns, messages: list[dict[str, Any]], files: Sequence[dict[str, str]]
) -> str:
    """What would be sent, as text. Raises AttemptFailed."""
    names = {"message": "", "messages": messages, "files": files, "session": "", "conversation_id": ""}
    request = render_request(config, "message", row, names)
    return as_text([request.body, request.query])
