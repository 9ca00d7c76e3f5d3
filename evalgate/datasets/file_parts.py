"""The images and files among a message's parts, as OpenAI's two APIs and Foundry write them."""

from collections.abc import Mapping
from typing import Any

from evalgate.datasets.rows import FilePart


def file_part(part: Mapping[str, Any]) -> FilePart | None:
    """None for a part of another kind, and for one that names only a provider's `file_id`."""
    kind = part.get("type")
    fields = part
    if isinstance(kind, str) and isinstance(part.get(kind), Mapping):  # Chat Completions nests them
        fields = part[kind]

    name = _text_under(fields, "filename")
    if kind in ("image_url", "input_image"):
        nested = fields.get("image_url")
        if isinstance(nested, Mapping):
            fields = nested
        if source := _text_under(fields, "url", "image_url"):
            return FilePart(source, name, is_image=True, detail=_text_under(fields, "detail"))
    elif kind in ("file", "input_file"):
        if data := _text_under(fields, "file_data"):
            return FilePart(data, name, is_base64=True)
        if source := _text_under(fields, "file_url"):
            return FilePart(source, name)
    elif kind == "input_audio" and (data := _text_under(fields, "data")):
        return FilePart(data, f"audio.{fields.get('format')}", is_base64=True)
    return None


def _text_under(fields: Mapping[str, Any], *keys: str) -> str | None:
    for key in keys:
        if isinstance(fields.get(key), str) and fields[key].strip():
            return str(fields[key])
    return None
