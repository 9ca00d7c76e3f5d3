"""Files in Chat Completions, which is also how a judge is shown them."""

from typing import Any

from evalgate.base.attachments import Attachment, Files
from evalgate.base.errors import Problem

_AUDIO_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3"}


def chat_part(file: Attachment) -> dict[str, Any]:
    if file.kind == "image":
        image = {"url": file.url()}
        if file.detail:
            image["detail"] = file.detail
        return {"type": "image_url", "image_url": image}
    if file.media_type in _AUDIO_FORMATS:
        audio = {"data": file.base64(), "format": _AUDIO_FORMATS[file.media_type]}
        return {"type": "input_audio", "input_audio": audio}
    return {"type": "file", "file": {"filename": file.name, "file_data": file.url()}}


def why_not_in_chat(files: Files) -> Problem | None:
    if any(file.link and file.kind != "image" for file in files):
        return Problem("Chat Completions takes a URL only for an image", "Commit the file, and name its path")
    return None
