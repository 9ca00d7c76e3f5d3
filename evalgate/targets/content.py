"""The one place where a message becomes text: its content blocks, as providers spell them, and its thinking."""

import re
from typing import Any, Literal

from evalgate.base.json_values import as_text

_Role = Literal["text", "thinking", "tool", "attachment", "unknown"]

_TEXT = {"text", "output_text", "input_text", "text_delta", "refusal"}
_THINKING = re.compile(r"thinking|thought|reasoning|^summary_text$")
_TOOL = re.compile(r"(^|_)(tool|function|mcp)(_|$)|_call(_output|_result)?$|^executable_code$|^code_execution_result$")
_ATTACHMENT = re.compile(
    r"(^|_)(image|audio|video|file|document|source|media)(_|$)"
    r"|^(inline_data|text_plain|step_start|search_result|container_upload|compaction|cache_point|guard_content)$"
)
# What stands beside a block's content.
_BLOCK_FIELDS = {"type", "kind", "part_kind", "id", "index", "state", "phase", "annotations", "citations", "logprobs"}
_BLOCK_FIELDS |= {"extras", "cache_control", "signature", "thought_signature", "thought", "parsed", "parsed_output"}
_BLOCK_FIELDS |= {"provider_name", "provider_details", "provider_metadata", "provider_options"}
_THINKING_FIELDS = {"thinking", "reasoning", "reasoning_content", "text", "content", "summary", "data", "status"}
_THINKING_FIELDS |= {"encrypted_content", "closed"}
_AGENT_ROLES = ("assistant", "ai", "model", "agent", "AIMessageChunk", "response")
_OTHER_ROLES = ("user", "human", "system", "developer", "tool", "function", "request")

_THINKING_TAGS = {f"<{name}>": f"</{name}>" for name in ("think", "thinking", "reasoning", "thought", "seed:think")}
_THINKING_TAGS |= {"[THINK]": "[/THINK]", "◁think▷": "◁/think▷", "<|channel>thought": "<channel|>"}
# After a backtick, a tag is only spoken of.
_OPENING_TAG = re.compile(f"(?<!`)(?:{'|'.join(map(re.escape, _THINKING_TAGS))})")
_CLOSING_TAG = re.compile(f"(?<!`)(?:{'|'.join(map(re.escape, _THINKING_TAGS.values()))})")


def content_text(content: Any) -> str:
    """What a message's content says to the user: its text blocks, without thinking, tool calls and attachments.

    Raises ValueError or TypeError for content that is not understood, so that it cannot pass for an empty reply.
    """
    if content is None:
        return ""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise TypeError(f"{as_text(content)} is neither text nor a list of content blocks")
    text = "".join(_block_text(block) for block in content)
    if not text and any(role_of(block) == "unknown" for block in content):
        raise ValueError(f"{as_text(content)} holds no text, and a content block of an unknown kind")
    return text


def reply_text(reply: Any) -> str:
    """The text of what a team gives as a reply: text, content blocks or messages. Other data counts as its JSON.

    Raises ValueError or TypeError for blocks or messages that are not understood.
    """
    if isinstance(reply, dict):
        if reply.get("object") == "chat.completion" and reply.get("choices"):
            return reply_text(reply["choices"][0].get("message"))
        if reply.get("object") == "response" and "output" in reply:
            return content_text(reply["output"])
    items = reply if isinstance(reply, list) else [reply]
    if items and all(_is_message(item) for item in items):
        return _message_text(items[-1])
    if _are_blocks(items):
        return content_text(items)
    return as_text(reply)


def is_content(items: list[Any]) -> bool:
    """Whether these are messages or content blocks, and not an agent's own data."""
    return all(_is_message(item) for item in items) or _are_blocks(items)


def without_thinking(text: str) -> str:
    """The text without its `<think>` blocks and their like. It is unchanged if it has none."""
    start = 0
    closing = _CLOSING_TAG.search(text)
    if closing and not _OPENING_TAG.search(text, 0, closing.start()):  # the server's template opened the block
        start = closing.end()
    kept = []
    unclosed: set[str] = set()
    for opening in _OPENING_TAG.finditer(text, start):
        if opening.start() < start:
            continue
        closing_tag = _THINKING_TAGS[opening[0]]
        end = -1 if closing_tag in unclosed else text.find(closing_tag, opening.end())
        if end >= 0:
            kept.append(text[start : opening.start()])
            start = end + len(closing_tag)
        elif not unclosed and not text[start : opening.start()].strip():  # a token limit cut the block
            start = len(text)
        else:  # a tag in the middle of an answer must not hide the rest from a ban
            unclosed.add(closing_tag)
    if start == 0:
        return text
    return "".join([*kept, text[start:]]).strip()


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()


def _fields_of(block: dict[str, Any]) -> set[str]:
    """The fields that are set and hold the block's content. An SDK's model lists the others too, as null."""
    return {_snake_case(name) for name, value in block.items() if value is not None} - _BLOCK_FIELDS


def _kind_of(block: dict[str, Any]) -> str:
    """Gemini's and Bedrock's blocks name no kind: their field does."""
    kind = block.get("type") or block.get("part_kind") or block.get("kind")
    if isinstance(kind, str):
        return _snake_case(kind)
    fields = _fields_of(block)
    if "text" in fields or not fields:
        return "text"
    return min(fields)


def role_of(block: Any) -> _Role:
    if isinstance(block, str):
        return "text"
    if not isinstance(block, dict):
        raise TypeError(f"{as_text(block)} is not a content block")
    kind = _kind_of(block)
    if block.get("thought") is True or _THINKING.search(kind):
        return "thinking"
    if kind in _TEXT or kind in ("message", "citations_content"):
        return "text"
    if _TOOL.search(kind):
        return "tool"
    if _ATTACHMENT.search(kind):
        return "attachment"
    if isinstance(block.get("text"), str):
        return "text"
    return "unknown"


def _block_text(block: Any) -> str:
    if isinstance(block, str):
        return block
    if role_of(block) != "text":
        return ""
    block = block.get("citationsContent") or block
    for name in ("text", "refusal", "content"):
        if block.get(name) is not None:
            return content_text(block[name])
    if _fields_of(block) or (block.get("type") == "text" and "text" not in block):
        raise ValueError(f"{as_text(block)} is a text block without its text")
    return ""


def _are_blocks(items: list[Any]) -> bool:
    """The test is strict, so that an agent's own JSON stays its answer."""
    if not all(isinstance(item, str | dict) for item in items):
        return False
    blocks = [item for item in items if isinstance(item, dict)]
    if any(_is_plain_thinking(block) for block in blocks):
        return True
    if not any(_is_plain_text(block) or _is_plain_call(block) for block in blocks):
        return False
    return all(_is_plain_text(block) or role_of(block) in ("tool", "attachment") for block in blocks)


def _is_plain_thinking(block: dict[str, Any]) -> bool:
    is_marked = "type" in block or "part_kind" in block or block.get("thought") is True or "reasoningContent" in block
    return is_marked and role_of(block) == "thinking" and _fields_of(block) <= _THINKING_FIELDS


def _is_plain_text(block: dict[str, Any]) -> bool:
    if _kind_of(block) == "message":
        return _is_message(block)
    is_marked = "type" in block or "part_kind" in block or "function_call" in block  # the last is Gemini's SDK's
    return is_marked and _kind_of(block) in _TEXT and _fields_of(block) in ({"text"}, {"refusal"}, {"content"})


def _is_plain_call(block: dict[str, Any]) -> bool:
    return block.get("type") == "tool_use" and {"id", "name", "input"} <= block.keys()


def _speaker_of(message: dict[str, Any]) -> object:
    """LangChain names it `type`, and pydantic-ai `kind`."""
    if "role" in message:
        return message["role"]
    if "additional_kwargs" in message or message.get("type") in ("ai", "human"):
        return message.get("type")
    if "parts" in message:
        return message.get("kind")
    return None


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict) or not ("content" in value or "parts" in value):
        return False
    return _speaker_of(value) in (*_AGENT_ROLES, *_OTHER_ROLES)


def _message_text(message: dict[str, Any]) -> str:
    if _speaker_of(message) not in _AGENT_ROLES:
        raise ValueError("the last message is not the agent's")
    content = message.get("parts") or message.get("content")
    if isinstance(content, dict):
        return reply_text(content)
    return content_text(content) or content_text(message.get("refusal"))
