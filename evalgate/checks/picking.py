"""The part of a conversation that a check looks at: `scope`, `of`, `extract` and `json_path`."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from evalgate.base.cpu_limit import bounded_time
from evalgate.base.json_values import as_text, parse_json
from evalgate.base.records import Turn
from evalgate.checks.assertion import Assertion
from evalgate.checks.check import Check, Missed, Subject, Ungradable
from evalgate.checks.likeness import composed
from evalgate.checks.retrieval import context_in, parsed
from evalgate.checks.text import compile_regex, refuse_wrapped_json
from evalgate.checks.tools import calls_in
from evalgate.config import jsonpath


def pick(check: Check, turns: Sequence[Turn], turn: int) -> Subject:
    spec = check.spec
    in_scope = turns if spec.scope == "conversation" else turns[turn : turn + 1]
    parts = None if spec.of == "reply" else _parts(spec, in_scope)
    value = "\n\n".join(each.reply for each in in_scope) if parts is None else _as_one_text(spec, parts)
    if spec.extract:
        with bounded_time():
            last = deque(compile_regex(composed(spec.extract), spec.ignore_case).finditer(composed(value)), maxlen=1)
        if not last or (value := last[0][1 if last[0].re.groups else 0]) is None:
            raise Missed(f"`extract` found nothing for /{spec.extract}/")
        parts = None
    if not spec.json_path:
        return Subject(in_scope, value, parts=parts)
    try:
        documents = [parse_json(value)] if parts is None else parts
        found = [match for document in documents for match in jsonpath.find(spec.json_path, document)]
    except ValueError as error:
        refuse_wrapped_json(value)
        raise Missed(f"`json_path` needs JSON: {error}") from None
    if not found:
        raise Missed(f"`json_path` found nothing at {spec.json_path}")
    return Subject(in_scope, found[0] if len(found) == 1 else found, is_json=True, parts=parts and found)


def _parts(spec: Assertion, turns: Sequence[Turn]) -> list[Any]:
    if spec.of == "context":
        return context_in(turns)
    wanted = spec.tool and spec.tool.strip().casefold()  # loosely, so that no ban misses a call by its spelling
    calls = [call for call in calls_in(Subject(turns, "")) if wanted in (None, call.name.strip().casefold())]
    if spec.of == "arguments":
        if any(call.arguments_unknown for call in calls):
            raise Ungradable("the target did not report the call's arguments")
        return [call.arguments for call in calls]
    made = [call for call in calls if call.approval != "denied"]
    if any(call.result is None for call in made):
        raise Ungradable("the target did not report the tool's result")
    return [parsed(call.result) for call in made]


def _as_one_text(spec: Assertion, parts: Sequence[Any]) -> str:
    """JSON escapes quotes and line breaks, so a search also gets such texts as they are."""
    texts = list(map(as_text, parts))
    inner = (text for part in parts if spec.type.lasts and not isinstance(part, str) for text in _texts_in(part))
    return "\n".join([*texts, *(text for text in inner if as_text([text]) != f'["{text}"]')])


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _texts_in(item)
