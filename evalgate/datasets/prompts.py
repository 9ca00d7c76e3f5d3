"""Finds what a row asks the agent: a text, or the user's part of a conversation."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from evalgate.base.errors import Problem
from evalgate.base.json_values import as_text, is_blank
from evalgate.base.text import joined, listed
from evalgate.config.columns import Columns, column_key
from evalgate.datasets.file_parts import file_part
from evalgate.datasets.rows import FilePart, Prompt, Row, RowProblems

# The last three are MLflow's, OpenAI's and Foundry's.
INPUT_COLUMNS = ("input", "query", "question", "inputs", "messages", "conversation")

_USER = ("user", "human")
_SYSTEM = ("system", "developer")
_AGENT = ("assistant", "ai", "model", "tool", "function")
_TEXT_PARTS = ("text", "input_text", "output_text")
_RECORDED = Problem(
    "recorded replies and tool calls are not sent", "The user's messages are, and the agent answers each itself"
)
_BESIDE = Problem(
    "the keys beside the list of messages are not sent", "An `http` target's `body` can read them from `row`"
)


def prompt_of(value: Any) -> Prompt:
    """Raises ValueError for a value that cannot be sent."""
    if isinstance(value, str):  # first, since nearly every row has one
        return Prompt((str(value),))
    if isinstance(value, (list, tuple)):
        return _conversation(value)
    if isinstance(value, Mapping):
        if "role" in value and "content" in value:
            return _conversation([value])
        return _prompt_in_mapping(value)
    if value is None:
        raise ValueError("the message to send is empty. Fill it in, or remove the row")
    return Prompt((as_text(value),))


def warn_of_unsent(rows: Iterable[Row], problems: RowProblems) -> None:
    for row in rows:
        for column, value in row.values.items():
            if isinstance(value, (list, dict)) and column_key(column) in INPUT_COLUMNS:
                with suppress(ValueError):  # a mistake only if an eval sends this column, and named then
                    for unsent in prompt_of(value).left_out:
                        problems.warn(row.number, f"in column `{column}`, {unsent.cause}", unsent.advice)


def _prompt_in_mapping(value: Mapping[str, Any]) -> Prompt:
    """MLflow's `inputs` are the arguments of a function, so the user chose their names."""
    filled = Columns({key: item for key, item in value.items() if not is_blank(item)})
    for key in ("messages", "input"):
        if isinstance(filled.get(key), list):
            left_out = (_BESIDE,) if len(filled) > 1 else ()
            return _conversation(filled[key], left_out)
    if len(filled) <= 1:
        return prompt_of(next(iter(filled.values()), None))
    usual_keys = [key for key in INPUT_COLUMNS if key in filled]
    likely_key = (usual_keys or list(filled))[0]
    advice = f'Say what to send, as in `send: "{{{{ inputs.{likely_key} }}}}"`, or send all of it with `| tojson`'
    raise ValueError(f"the message is a mapping of {listed(filled)}. {advice}")


def _conversation(messages: list[Any] | tuple[Any, ...], left_out: tuple[Problem, ...] = ()) -> Prompt:
    turns: list[str] = []
    files_by_turn = {}
    system_texts = []
    for position, message in enumerate(messages, 1):
        role = _role(message, position)
        if role in _AGENT:
            if _RECORDED not in left_out:
                left_out = (*left_out, _RECORDED)
        elif role in _USER:
            text, files = text_and_files(message, position)
            if files:
                files_by_turn[len(turns)] = files
            elif is_blank(text):
                raise ValueError(f"message {position} is empty. Fill it in, or remove it")
            turns.append(text)
        elif turns:
            raise ValueError(f"message {position} is a system message inside the conversation. Move it to the start")
        else:
            text, files = text_and_files(message, position)
            if files:
                raise ValueError(f"message {position} is a system message with a file. Move that to a user's message")
            system_texts.append(text)
    if not turns:
        raise ValueError("the list holds no message with `role: user`, so there is nothing to send. Add one")
    return Prompt(tuple(turns), joined("\n\n", *system_texts) or None, left_out, files_by_turn)


def _role(message: Any, position: int) -> str:
    if isinstance(message, str):
        return "user"
    if not isinstance(message, Mapping):
        raise ValueError(f"item {position} of the list is not a message. To send the list as JSON, add `| tojson`")
    # The Responses API lists tool calls as items without a role, and LangChain calls the role `type`.
    role = str(message.get("role") or message.get("type")).strip().lower()
    if role.startswith("function_call") or role == "reasoning":
        return "tool"
    if role not in (*_USER, *_SYSTEM, *_AGENT):
        advice = "Give it one or, to send the list as JSON, add `| tojson`"
        raise ValueError(f"item {position} of the list has no `role` of user, system, assistant or tool. {advice}")
    return role


def text_and_files(message: str | Mapping[str, Any], position: int) -> tuple[str, list[FilePart]]:
    """Raises ValueError for a part that is neither."""
    if isinstance(message, str):
        return message, []
    content = message.get("content", message.get("parts"))
    parts = content if isinstance(content, list) else [content]
    texts = []
    files = []
    for part in parts:
        if part is None:
            texts.append("")
        elif not isinstance(part, Mapping):
            texts.append(as_text(part))
        elif (part.get("type") or "text") in _TEXT_PARTS and isinstance(part.get("text"), str):
            texts.append(part["text"])
        elif file := file_part(part):
            files.append(file)
        else:
            advice = "Write a file as OpenAI does, with its data, its URL or its path, and not a `file_id`"
            raise ValueError(f"message {position} holds a part that is not text, an image or a file. {advice}")
    return "\n".join(texts), files
