"""The part of a conversation that a check looks at: `scope`, `of`, `extract` and `json_path`."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from evalgate.base.json_values import as_text, parse_json
from evalgate.base.records import Turn
from evalgate.base.time_limits import bounded_time
from evalgate.checks.assertion import Assertion
from evalgate.checks.check import Check, Missed, Subject, Ungradable
from evalgate.checks.likeness import composed
from evalgate.checks.retrieval import context_in, parsed
from evalgate.checks.text import compile_regex, refuse_wrapped_json
from evalgate.checks.tools import calls_in
from evalgate.config import jsonpath


def pick(check: Check, turns: Sequence[Turn], turn: int) -> Subject:
    """Raises Missed if the reply lacks the part, and Ungradable if the target did not report it."""
    spec = check.spec
    in_scope = turns if spec.scope == "conversation" else turns[turn : turn + 1]
    if spec.of == "reply":
        if "extract" in spec.type.modifiers and any(scoped.reply_unread for scoped in in_scope):
            raise Ungradable("the reply has no text, and a part that the target's protocol does not read")
        parts = None
        text = "\n\n".join(scoped.reply for scoped in in_scope)
    else:
        parts = _parts(spec, in_scope)
        text = _as_one_text(spec, parts)
    if spec.extract:
        parts = None
        text = _extract(spec.extract, text, ignore_case=spec.ignore_case)
    if not spec.json_path:
        return Subject(in_scope, text, parts=parts)

    values = _at_json_path(spec.json_path, text, parts)
    value = values[0] if len(values) == 1 else values
    if parts is None:
        return Subject(in_scope, value, is_json=True)
    return Subject(in_scope, value, is_json=True, parts=values)


def _extract(pattern: str, text: str, *, ignore_case: bool) -> str:
    """The first group of the last match, or all of that match if the pattern has no group."""
    with bounded_time():
        regex = compile_regex(composed(pattern), ignore_case)
        last_match = deque(regex.finditer(composed(text)), maxlen=1)
    group = 1 if regex.groups else 0
    if not last_match or last_match[0][group] is None:
        raise Missed(f"`extract` found nothing for /{pattern}/")
    return last_match[0][group]


def _at_json_path(path: str, text: str, parts: Sequence[Any] | None) -> list[Any]:
    """The values at this path in each part or, without parts, in the text."""
    values = []
    try:
        documents = [parse_json(text)] if parts is None else parts
        for document in documents:
            values += jsonpath.find(path, document)
    except ValueError as error:
        refuse_wrapped_json(text)
        raise Missed(f"`json_path` needs JSON: {error}") from None
    if not values:
        raise Missed(f"`json_path` found nothing at {path}")
    return values


def _parts(spec: Assertion, turns: Sequence[Turn]) -> list[Any]:
    if spec.of == "context":
        return context_in(turns)
    calls = calls_in(Subject(turns, ""))
    if spec.tool is not None:
        tool = spec.tool.strip().casefold()  # loosely, so that no ban misses a call by its spelling
        calls = [call for call in calls if call.name.strip().casefold() == tool]
    if spec.of == "arguments":
        if any(call.arguments_unknown for call in calls):
            raise Ungradable("the target did not report the call's arguments")
        return [call.arguments for call in calls]
    made = [call for call in calls if call.approval != "denied"]
    if any(call.result is None for call in made):
        raise Ungradable("the target did not report the tool's result")
    return [parsed(call.result) for call in made]


def _as_one_text(spec: Assertion, parts: Sequence[Any]) -> str:
    """JSON escapes quotes and line breaks, so a check that searches also gets such texts unescaped."""
    lines = [as_text(part) for part in parts]
    is_search = spec.type.irreversible_finding is True
    for part in parts:
        if is_search and not isinstance(part, str):
            lines += [text for text in _texts_in(part) if _needs_escapes(text)]
    return "\n".join(lines)


def _needs_escapes(text: str) -> bool:
    return as_text([text]) != f'["{text}"]'


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from _texts_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
