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
# The fields that lead from a provider's response to its message, and those by which such a response is known.
_ALTERNATIVES = ("choices", "candidates")
_TOWARDS_THE_MESSAGE = (*_ALTERNATIVES, "output", "message", "content")
_RESPONSE_FIELDS = {*_ALTERNATIVES, "finish_reason", "stop_reason", "done", "usage", "usage_metadata", "model"}
_RESPONSE_OBJECTS = ("chat.completion", "chat.completion.chunk", "text_completion")
_RESPONSE_MARKS = ({"finish_reason", "index"}, {"candidates", "usage_metadata"}, {"prompt_feedback", "usage_metadata"})
_OLLAMA_COMPLETION = {"model", "done", "response"}
_CHAIN_FIELDS = {"input", "output", "chat_history", "intermediate_steps"}  # of LangChain's AgentExecutor
_CALL_KINDS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "function_call", "mcp_call")

_THINKING_TAGS = {f"<{name}>": f"</{name}>" for name in ("think", "thinking", "reasoning", "thought", "seed:think")}
_THINKING_TAGS |= {"[THINK]": "[/THINK]", "◁think▷": "◁/think▷", "<|channel>thought": "<channel|>"}
# After a backtick, a tag is only spoken of.
_OPENING_TAG = re.compile(f"(?<!`)(?:{'|'.join(map(re.escape, _THINKING_TAGS))})")
_CLOSING_TAG = re.compile(f"(?<!`)(?:{'|'.join(map(re.escape, _THINKING_TAGS.values()))})")
# gpt-oss writes each message to a channel. A server may drop the tokens, and leave the channels' names.
_CHANNEL_MESSAGE = re.compile(
    r"(?:<\|start\|>[^<]*)?<\|channel\|>(?P<channel>[^<]*)(?:<\|constrain\|>[^<]*)?<\|message\|>(?P<text>.*?)"
    r"(?:<\|(?:end|return|call)\|>|(?=<\|(?:start|channel)\|>)|\Z)",
    re.DOTALL,
)
_BARE_ANALYSIS = re.compile(r"\Aanalysis.*?assistantfinal", re.DOTALL)

# Colours and cursor moves, links and titles, and the choice of a character set.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-9;:?]*[A-Za-z]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([0-9A-Z])")

OBJECT_NAME = re.compile(r"\[object \w+\]|Promise \{.*\}|<.+ at 0x[0-9a-f]+>")
NO_VALUE = re.compile(rf"undefined|null|None|{OBJECT_NAME.pattern}")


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
    reply = _unwrapped(reply)
    items = reply if isinstance(reply, list) else [reply]
    if _are_messages(items):
        texts = map(_message_text, _last_turn(items))
        return "\n\n".join(text for text in texts if text)
    if _are_blocks(items):
        return content_text(items)
    if any(map(_is_message, items)):
        raise ValueError("it holds messages among other items")
    return as_text(reply)


def calls_in(reply: Any) -> list[Any]:
    """The tool calls that a reply's own messages or content blocks hold, as their provider spells them."""
    reply = _unwrapped(reply)
    items = reply if isinstance(reply, list) else [reply]
    if _are_messages(items):
        return [call for message in _last_turn(items) for call in _message_calls(message)]
    if _are_blocks(items):
        return _block_calls(items)
    return []


def is_agents_message(value: Any) -> bool:
    return _is_message(value) and _speaker_of(value) in _AGENT_ROLES


def is_content(items: list[Any]) -> bool:
    """Whether these are messages or content blocks, and not an agent's own data."""
    return all(_is_message(item) for item in items) or _are_blocks(items)


def without_thinking(text: str) -> str:
    """The text without its `<think>` blocks and their like. It is unchanged if it has none."""
    if _CHANNEL_MESSAGE.match(text.lstrip()):
        text = _CHANNEL_MESSAGE.sub(_said_on_channel, text).strip()
    text = _BARE_ANALYSIS.sub("", text)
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


def is_unfinished_thinking(text: str) -> bool:
    """Whether it is all thinking, and more text would be thinking too."""
    return not without_thinking(f"{text}.")


def without_terminal_codes(text: str) -> str:
    """The text as a terminal shows it, where a word in two colours is still one word."""
    return _TERMINAL_CODE.sub("", text)


def _said_on_channel(message: re.Match[str]) -> str:
    if message["channel"].startswith("analysis") or "to=" in message["channel"]:  # the latter is a tool call
        return ""
    return message["text"] + "\n\n"


def _unwrapped(reply: Any) -> Any:
    """The answer in a provider's response or a framework's result. Anything else is returned as it is."""
    if not isinstance(reply, dict) or _is_message(reply):
        return reply
    if reply.get("object") == "response" and "output" in reply:
        return {"role": "assistant", "content": reply["output"]}
    if reply.keys() >= _OLLAMA_COMPLETION:
        return _required(reply["response"])
    if {"input", "output"} <= reply.keys() <= _CHAIN_FIELDS:
        return _unwrapped(_required(reply["output"]))
    messages = reply.get("messages")
    if isinstance(messages, list) and any(map(_is_message, messages)):
        if not any(value for name, value in reply.items() if name != "messages"):
            return messages
        if any(map(_is_from_a_conversation, messages)):
            raise ValueError("it holds a conversation beside other data, and either may be the answer")
    names = set(map(_snake_case, reply))
    if reply.get("object") in _RESPONSE_OBJECTS or any(mark <= names for mark in _RESPONSE_MARKS):
        return _required(_message_in(reply))
    if len(reply) == 1 or names & _RESPONSE_FIELDS:
        return _message_in(reply) or reply
    return reply


def _required(answer: Any) -> Any:
    if answer is None:
        raise ValueError("it is a provider's or a framework's result without an answer")
    return answer


def _is_from_a_conversation(item: Any) -> bool:
    """An agent's own data may list messages to send, but neither the user's nor LangChain's objects."""
    return not is_agents_message(item) or "additional_kwargs" in item


def _message_in(response: Any) -> dict[str, Any] | None:
    if not isinstance(response, dict):
        return None
    if is_agents_message(response):
        return response
    for name in _TOWARDS_THE_MESSAGE:
        inner = response.get(name)
        if name in _ALTERNATIVES and isinstance(inner, list) and inner:
            inner = inner[0]
        if message := _message_in(inner):
            return message
    return None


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
    if "additional_kwargs" in message or "tool_call_id" in message or message.get("type") in ("ai", "human"):
        return message.get("type")
    if "parts" in message:
        return message.get("kind")
    return None


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict) or not value.keys() & {"content", "parts", "tool_calls"}:
        return False
    return _speaker_of(value) in (*_AGENT_ROLES, *_OTHER_ROLES)


def _are_messages(items: list[Any]) -> bool:
    return bool(items) and all(map(_is_message, items))


def _last_turn(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The agent's messages since the user last spoke."""
    if not is_agents_message(messages[-1]):
        raise ValueError("the last message is not the agent's")
    turn = []
    for message in reversed(messages):
        if is_agents_message(message):
            turn.append(message)
        elif not _is_tools_result(message):
            break
    return turn[::-1]


def _content_of(message: dict[str, Any]) -> Any:
    return message.get("parts") or message.get("content")


def _is_tools_result(message: dict[str, Any]) -> bool:
    """Anthropic, Gemini and pydantic-ai send it as the user."""
    content = _content_of(message)
    if isinstance(content, list) and content and all(role_of(block) == "tool" for block in content):
        return True
    return _speaker_of(message) in ("tool", "function")


def _message_calls(message: dict[str, Any]) -> list[Any]:
    """LangChain lists a call both in `tool_calls` and as a block."""
    content = _content_of(message)
    calls = message.get("tool_calls") or _block_calls(content if isinstance(content, list) else [])
    if not calls and message.get("function_call"):  # OpenAI's older spelling
        return [message["function_call"]]
    return calls


def _block_calls(blocks: list[Any]) -> list[Any]:
    calls = []
    for block in blocks:
        if isinstance(block, dict) and (kind := _kind_of(block)) in _CALL_KINDS:
            fields = {_snake_case(name): value for name, value in block.items()}
            calls.append(fields.get(kind) or block)  # Gemini and Bedrock keep it under its kind
    return calls


def _message_text(message: dict[str, Any]) -> str:
    content = _content_of(message)
    if isinstance(content, dict):
        return reply_text(content)
    text = content_text(content) or content_text(message.get("refusal"))
    if not text and message.get("audio"):
        if not isinstance(message["audio"], dict) or not message["audio"].get("transcript"):
            raise ValueError("the message is audio without a transcript")
        return content_text(message["audio"]["transcript"])
    return text
