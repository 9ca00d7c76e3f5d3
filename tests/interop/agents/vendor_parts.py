"""Checks a message's parts against a vendor's own types, and prints its files. Usage: vendor_parts.py PROTOCOL"""

import json
import sys
from base64 import b64decode
from urllib.request import urlopen

from pydantic import TypeAdapter


def in_data_url(url):
    assert url.startswith("data:")
    with urlopen(url) as file:
        return file.headers.get_content_type(), file.read()


def openai_chat(parts):
    from openai.types.chat import ChatCompletionContentPartParam

    _, image, file = TypeAdapter(list[ChatCompletionContentPartParam]).validate_python(parts)
    return in_data_url(image["image_url"]["url"]), in_data_url(file["file"]["file_data"])


def openai_responses(parts):
    from openai.types.responses import ResponseInputContent

    _, image, file = TypeAdapter(list[ResponseInputContent]).validate_python(parts)
    return in_data_url(image.image_url), in_data_url(file.file_data)


def anthropic_messages(parts):
    from anthropic.types import DocumentBlockParam, ImageBlockParam, TextBlockParam

    message = TypeAdapter(
        tuple[TextBlockParam, ImageBlockParam, DocumentBlockParam], config={"arbitrary_types_allowed": True}
    )
    sources = [block["source"] for block in message.validate_python(parts)[1:]]
    return [(source["media_type"], b64decode(source["data"], validate=True)) for source in sources]


readers = {"openai-chat": openai_chat, "openai-responses": openai_responses, "anthropic": anthropic_messages}
files = readers[sys.argv[1]](json.load(sys.stdin))
print(", ".join(f"{media_type} {content.hex()}" for media_type, content in files))
