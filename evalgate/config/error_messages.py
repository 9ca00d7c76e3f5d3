"""Words pydantic's errors for the person who wrote the file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evalgate.base.errors import Problem, suggest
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

_Keys = Mapping[str, Any]  # a model's keys, each with its annotation


def explain(error: ValidationError, model: type[BaseModel], document: Document, at: Location = ()) -> Iterator[Problem]:
    """One problem for each mistake in the value at `at`, which was validated as `model`."""
    seen = set()
    for details in error.errors(include_url=False):
        inner_location, levels = _walk(model, details["loc"])
        location = (*at, *inner_location)
        if location not in seen:  # each branch of a union complains
            seen.add(location)
            yield _problem(details, location, levels, document.where(location))


def _problem(details: ErrorDetails, location: Location, levels: Sequence[_Keys], where: str) -> Problem:
    key = _last_key(location)
    if details["type"] == "extra_forbidden":
        return Problem(f"unknown key `{key}`", _advice_on_key(key, levels), where)
    if details["type"] == "missing":
        return Problem(f"`{key}` is missing", "Add it", where)
    if details["type"] == "value_error":  # a validator of ours has worded it
        return Problem(str(details["ctx"]["error"]), where=where)

    subject = f"`{key}`"
    if location and isinstance(location[-1], int):
        subject = f"an item of `{key}`"
    cause = f"{subject} is {_describe(details['input'])}, but {_broken_rule(details, key)}"
    return Problem(cause, _advice_on_value(details, key, levels), where)


def _last_key(location: Location) -> str:
    for part in reversed(location):
        if isinstance(part, str):
            return part
    return "the file"


def _describe(value: Any) -> str:
    if isinstance(value, list):
        return "a list"
    if isinstance(value, dict):
        return "a mapping"
    if value in (None, ""):
        return "empty"
    return f"`{clip(as_text(value), 200)}`"


def _broken_rule(details: ErrorDetails, key: str) -> str:
    if details["type"] in _WANTED:
        return f"must be {_WANTED[details['type']]}"
    rule = details["msg"].split(" ", 1)[1].replace("should", "must")  # pydantic's "Input should be ..."
    if key in ("repeats", "limit", "concurrency"):
        return f"{rule}, or nothing would run"
    return rule


def _advice_on_key(key: str, levels: Sequence[_Keys]) -> str:
    """What the author most likely meant by an unknown key."""
    *outer_levels, known = levels
    if key != key.strip():
        return "It has no-break spaces around it, as text from a web page may. Use plain ones"
    if "not" in known:  # so this is a check
        check = re.sub("^not[-_]", "", key)
        if check != key and check in known:
            return f"Write `{check}`, with `not: true` beside it"
        if key in ("type", "value"):
            return "A check is one key with its value, as in `contains: Paris`"
    for our_name, other_names in _OTHER_NAMES.items():
        if key in other_names and our_name in known:
            return f"Did you mean `{our_name}`?"
    parents = [f"`{name}`" for name, annotation in known.items() if key in _keys(_item_of(annotation))]
    if parents:
        return f"It belongs under {' or '.join(parents[:3])}; check its indentation"
    if any(key in level for level in outer_levels):
        return "It belongs further out; check its indentation"
    return suggest(key, known)


def _advice_on_value(details: ErrorDetails, key: str, levels: Sequence[_Keys]) -> str | None:
    """What the author most likely meant by a value of the wrong type or size."""
    value = details["input"]
    wanted = _WANTED.get(details["type"], "")
    if wanted == "text" and isinstance(value, dict):
        return "Quote a text that holds `: ` or starts with `{`"
    if wanted == "text" and isinstance(value, list):
        return "Quote a text that starts with `[`"
    if isinstance(value, dict | list):
        return None

    text = as_text(value)
    if "mapping" in wanted and value:
        return _advice_on_mapping(text, key, levels)
    if "number" in wanted and re.fullmatch(r"[0-9][0-9.]* *[a-z]+", text):
        return "Leave out the unit; times are in seconds"
    if "number" in wanted and re.fullmatch("[0-9]+,[0-9]+", text):
        return "Write it without a comma, as in 0.9 or 1200"
    is_percentage = "number" in wanted and text.endswith("%")
    is_share_above_one = details.get("ctx", {}).get("le") == 1
    if is_percentage or is_share_above_one:
        return "Write 95% as 0.95"
    return None


def _advice_on_mapping(text: str, key: str, levels: Sequence[_Keys]) -> str | None:
    """For a text that stands where `key` takes a mapping."""
    if re.match(r"[\w-]+:[^ /]", text):
        return "Put a plain space after the colon"
    if not levels:
        return None
    known = _keys(_item_of(levels[-1].get(key)))
    if not known:
        return None
    for main_key in ("send", "url"):
        if main_key in known:
            return f"Put `{main_key}: ` before it, on a line of its own"
    return suggest(text, known)


def _walk(model: type[BaseModel], location: Location) -> tuple[Location, list[_Keys]]:
    """The location without the names of union branches, and the keys of each model on the way to it."""
    levels: list[_Keys] = []
    annotation: Any = model
    for depth, part in enumerate(location):
        if keys := _keys(annotation):
            levels.append(keys)
            annotation = keys.get(str(part))
            continue
        item = _item_of(annotation)
        if item is annotation:
            return location[:depth], levels
        annotation = item
    return location, levels


def _keys(annotation: Any) -> _Keys:
    """The keys of a model. Any other type has none."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return {}
    return {field.alias or name: _bare_type(field.annotation) for name, field in annotation.model_fields.items()}


def _item_of(annotation: Any) -> Any:
    """The type that a list or a mapping holds. Any other type is returned as it is."""
    origin = getattr(annotation, "__origin__", None)
    if origin is dict:
        return _bare_type(get_args(annotation)[1])
    if origin in (list, tuple):
        return _bare_type(get_args(annotation)[0])
    return annotation


def _bare_type(annotation: Any) -> Any:
    """The type without `| None` and `Annotated` around it."""
    branches = get_args(annotation)
    if len(branches) == 2 and branches[1] is type(None):
        annotation = branches[0]
    if hasattr(annotation, "__metadata__"):
        return get_args(annotation)[0]
    return annotation
