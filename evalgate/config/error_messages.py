"""Words pydantic's findings for the person who wrote the file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evalgate.base.errors import suggest
from evalgate.base.json_values import as_text
from evalgate.base.text import clip
from evalgate.config.yaml_source import Document, Location

_WANTED = {
    **dict.fromkeys(("dict_type", "model_type"), "a mapping of keys and values"),
    **dict.fromkeys(("list_type", "tuple_type"), "a list, with `-` before each item"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    "finite_number": "a finite number",
    "string_type": "text",
    "string_too_short": "filled in",
}
# What other tools call our keys. A search by spelling finds nothing for these, or the wrong key.
_OTHER_NAMES = {
    "evals": ("tests", "cases"),
    "id": ("name",),
    "send": ("input", "prompt", "message", "query", "question", "user"),
    "assert": ("expect", "expected", "checks", "check"),
    "path": ("file",),
    "url": ("endpoint", "base_url", "host"),
    "matches": ("regex", "pattern"),
    "closed_qa": ("rubric", "llm-rubric"),
    "with": ("args", "arguments"),
}

_Keys = Mapping[str, Any]  # of a model, each with its annotation


def explain(error: ValidationError, model: type[BaseModel], document: Document, at: Location = ()) -> Iterator[str]:
    """One message for each mistake in the value at `at`, which was validated as `model`."""
    seen = set()
    for found in error.errors(include_url=False):
        location, levels = _walk(model, found["loc"])
        if location not in seen:  # each branch of a union complains
            seen.add(location)
            yield f"{document.where((*at, *location))}: {_message(found, (*at, *location), levels)}"


def _message(found: ErrorDetails, location: Location, levels: Sequence[_Keys]) -> str:
    key = next((part for part in reversed(location) if isinstance(part, str)), "the file")
    if found["type"] == "extra_forbidden":
        return f"unknown key `{key}`. {_instead_of(key, levels)}"
    if found["type"] == "missing":
        return f"`{key}` is missing. Add it."
    if found["type"] == "value_error":
        return f"{str(found['ctx']['error']).rstrip('.')}{'' if found['msg'].endswith('?') else '.'}"
    wanted = _WANTED.get(found["type"])
    rule = f"must be {wanted}" if wanted else found["msg"].split(" ", 1)[1].replace("should", "must")
    consequence = ", or nothing would run" if key in ("repeats", "limit", "concurrency") and not wanted else ""
    is_item = bool(location) and isinstance(location[-1], int)
    subject = f"an item of `{key}`" if is_item else f"`{key}`"
    return f"{subject} is {_shown(found['input'])}, but {rule}{consequence}. {_hint(found, key, levels)}".rstrip()


def _instead_of(key: str, levels: Sequence[_Keys]) -> str:
    *outer, known = levels
    if key != key.strip():
        return "It has no-break spaces around it, as text from a web page may. Use plain ones."
    if "not" in known and (check := re.sub("^not[-_]", "", key)) != key and check in known:
        return f"Write `{check}`, with `not: true` beside it."
    if "not" in known and key in ("type", "value"):
        return "A check is one key with its value, as in `contains: Paris`."
    if meant := next((ours for ours, others in _OTHER_NAMES.items() if key in others and ours in known), None):
        return f"Did you mean `{meant}`?"
    if inner := [f"`{name}`" for name, annotation in known.items() if key in _keys(_item_of(annotation))]:
        return f"It belongs under {' or '.join(inner[:3])}; check its indentation."
    if any(key in level for level in outer):
        return "It belongs further out; check its indentation."
    return suggest(key, known)


def _hint(found: ErrorDetails, key: str, levels: Sequence[_Keys]) -> str:
    """What the author most likely meant."""
    value, wanted = found["input"], _WANTED.get(found["type"], "")
    if isinstance(value, dict):
        return "Quote a text that holds `: ` or starts with `{`." if wanted == "text" else ""
    if isinstance(value, list):
        return "Quote a text that starts with `[`." if wanted == "text" else ""
    text = as_text(value)
    if "mapping" in wanted and value:
        if re.match(r"[\w-]+:[^ /]", text):
            return "Put a plain space after the colon."
        known = _keys(_item_of(levels[-1].get(key))) if levels else {}
        if "send" in known or "url" in known:
            return f"Put `{'send' if 'send' in known else 'url'}: ` before it, on a line of its own."
        return suggest(text, known) if known else ""
    if "number" in wanted and re.fullmatch(r"[0-9][0-9.]* *[a-z]+", text):
        return "Leave out the unit; times are in seconds."
    if "number" in wanted and re.fullmatch("[0-9]+,[0-9]+", text):
        return "Write it without a comma, as in 0.9 or 1200."
    is_share = ("number" in wanted and text.endswith("%")) or found.get("ctx", {}).get("le") == 1
    return "Write 95% as 0.95." if is_share else ""


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "a mapping"
    return "empty" if value in (None, "") else f"`{clip(as_text(value), 200)}`"


def _walk(model: type[BaseModel], location: Location) -> tuple[Location, list[_Keys]]:
    """The location without the names of union branches, and the keys of each model on the way to it."""
    levels: list[_Keys] = []
    annotation: Any = model
    for depth, part in enumerate(location):
        if keys := _keys(annotation):
            levels.append(keys)
            annotation = keys.get(str(part))
        elif (item := _item_of(annotation)) is not annotation:
            annotation = item
        else:
            return location[:depth], levels
    return location, levels


def _keys(annotation: Any) -> _Keys:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return {}
    return {field.alias or name: _without_none(field.annotation) for name, field in annotation.model_fields.items()}


def _item_of(annotation: Any) -> Any:
    """What a list or a mapping holds; any other type is its own."""
    origin = getattr(annotation, "__origin__", None)
    return _without_none(get_args(annotation)[origin is dict]) if origin in (dict, list, tuple) else annotation


def _without_none(annotation: Any) -> Any:
    branches = get_args(annotation)
    bare = branches[0] if len(branches) == 2 and branches[1] is type(None) else annotation
    return get_args(bare)[0] if hasattr(bare, "__metadata__") else bare
