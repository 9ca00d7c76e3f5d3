"""Words pydantic's findings for the person who wrote the file."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from evalgate.errors import suggest
from evalgate.suite.yaml_source import Document, Location
from evalgate.values import as_text, clip

_WANTED = {
    "string_type": "text",
    "dict_type": "a mapping of keys and values",
    "model_type": "a mapping of keys and values",
    "list_type": "a list, with `-` before each item",
    "tuple_type": "a list, with `-` before each item",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "string_too_short": "filled in",
}


def explain(error: ValidationError, model: type[BaseModel], document: Document, at: Location = ()) -> Iterator[str]:
    """One message for each mistake in the value at `at`, which was validated as `model`."""
    seen = set()
    for found in error.errors(include_url=False):
        location, known = _walk(model, found["loc"])
        if location in seen:  # each branch of a union complains
            continue
        seen.add(location)
        key = next((part for part in reversed((*at, *location)) if isinstance(part, str)), "the file")
        if found["type"] == "extra_forbidden":
            message = f"unknown key `{key}`. {suggest(key, known)}"
        elif found["type"] == "missing":
            message = f"`{key}` is missing. Add it."
        elif found["type"] == "value_error":
            message = f"{str(found['ctx']['error']).rstrip('.')}{'' if found['msg'].endswith('?') else '.'}"
        else:
            wanted = _WANTED.get(found["type"])
            rule = f"must be {wanted}" if wanted else found["msg"].split(" ", 1)[1].replace("should", "must")
            consequence = ", or nothing would run" if key in ("repeats", "limit", "concurrency") and not wanted else ""
            message = f"`{key}` is {_shown(found['input'])}, but {rule}{consequence}."
        yield f"{document.where((*at, *location))}: {message}"


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "a mapping (quote a text that holds `: `)"
    return "empty" if value in (None, "") else f"`{clip(as_text(value), 200)}`"


def _walk(model: type[BaseModel], location: Location) -> tuple[Location, list[str]]:
    """The location without the names of union branches, and the keys that may stand at its end."""
    known: list[str] = []
    annotation: Any = model
    for depth, part in enumerate(location):
        if _is_model(annotation):
            fields = {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
            known, annotation = list(fields), _without_none(fields.get(str(part)))
        elif getattr(annotation, "__origin__", None) in (dict, list, tuple):
            annotation = _without_none(get_args(annotation)[annotation.__origin__ is dict])
        else:
            return location[:depth], known
    return location, known


def _is_model(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _without_none(annotation: Any) -> Any:
    branches = get_args(annotation)
    bare = branches[0] if len(branches) == 2 and branches[1] is type(None) else annotation
    return get_args(bare)[0] if hasattr(bare, "__metadata__") else bare
