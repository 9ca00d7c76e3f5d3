"""The `json_schema` check."""

import difflib
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from evalgate.base.json_values import parse_json
from evalgate.base.time_limits import bounded_time
from evalgate.checks.check import PICKS, AnyJson, Check, Finding, Subject, local_check
from evalgate.checks.text import refuse_wrapped_json

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_WRAPPED_UNDER = ("json_schema", "schema", "function", "parameters", "input_schema")
_OF_A_WRAPPER = {"type", "name", "description", "strict"}
# Keywords that a validator reads through another, and those that ask for nothing.
_INDIRECT = {"then", "else", "minContains", "maxContains", "exclusiveMinimum", "exclusiveMaximum", "required"}
_REMARKS = {"title", "description", "default", "examples", "example", "deprecated", "readOnly", "writeOnly", "id"}
_REMARKS |= {"definitions", "$defs", "$schema", "$id", "$comment", "$anchor", "$dynamicAnchor", "$vocabulary"}
_OF_SOME_DRAFTS = {"dependencies", "additionalItems", "dependentRequired", "dependentSchemas", "prefixItems", "const"}
_OF_SOME_DRAFTS |= {"unevaluatedItems", "unevaluatedProperties", "contains", "propertyNames", "if"}


@lru_cache(maxsize=256)
def _compiled(schema_json: str) -> tuple["Validator", list[str]]:
    """The schema's validator, and a warning for each thing in it that the validator will not check."""
    import jsonschema
    import referencing
    import referencing.exceptions
    import referencing.jsonschema

    from evalgate.checks.formats import format_checker

    schema = json.loads(schema_json)
    dialect = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    # An empty registry fetches nothing, so a remote `$ref` is an error.
    registry: referencing.Registry[Any] = referencing.Registry()
    try:
        dialect.check_schema(schema)
        root = referencing.Resource.from_contents(schema, referencing.jsonschema.DRAFT202012)
        parts = list(_parts(root, registry.resolver_with_root(root)))
    except jsonschema.SchemaError as error:
        raise ValueError(f"the schema is not valid at {error.json_path}: {error.message}. Correct it") from None
    except referencing.exceptions.Unresolvable as error:
        advice = "Put it under `$defs`"
        raise ValueError(f"`$ref: {error.ref}` is not in the schema, and none is fetched. {advice}") from None
    unchecked: list[str] = []
    for part in parts:
        unchecked += _unchecked(part, dialect)
    if unchecked and not schema.keys() & dialect.VALIDATORS.keys():
        raise ValueError("the schema has no keyword that checks, so any JSON fits. Put its fields under `properties`")
    return dialect(schema, registry=registry, format_checker=format_checker()), unchecked


def _parts(resource: Any, resolver: Any) -> Iterator[dict[str, Any]]:
    """The schema and each one inside it. Raises Unresolvable."""
    if isinstance(resource.contents, dict):
        if "$ref" in resource.contents:
            resolver.lookup(resource.contents["$ref"])
        yield resource.contents
    for child in resource.subresources():
        yield from _parts(child, resolver.in_subresource(child))


def _unchecked(part: dict[str, Any], dialect: Any) -> Iterator[str]:
    """Warns of the keywords and formats that a validator ignores. Raises ValueError for what looks like a typo."""
    from evalgate.checks.formats import format_checker

    known = {keyword.lower(): keyword for keyword in (*dialect.VALIDATORS, *_INDIRECT)}
    for key in sorted(part.keys() - {*known.values(), *_REMARKS}):
        if key.startswith("x-"):
            continue
        if key in _OF_SOME_DRAFTS:
            raise ValueError(f"`{key}` is of another draft, so it would check nothing. Name its draft in `$schema`")
        if meant := difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.8):
            raise ValueError(f"`{key}` is no keyword, so it would check nothing. Did you mean `{known[meant[0]]}`?")
        if isinstance(part[key], dict) and isinstance(part[key].get("type"), str):
            raise ValueError(f"`{key}` is no keyword, so it would check nothing. Put a field under `properties`")
        yield f"`{key}` is no keyword of this schema's draft, so it checks nothing"
    if "format" in part and part["format"] not in format_checker().checkers:
        yield f"`format: {part['format']}` is none of JSON Schema's, so it checks nothing. Add a `pattern`"


def _a_schema(value: Any) -> str:
    if not isinstance(value, dict):
        raise ValueError("it takes a schema or the name of a `.json` file. For any JSON at all, write `{}`")
    # As OpenAI's `response_format` and the definitions of tools hold it.
    inner = [key for key in value if key not in _OF_A_WRAPPER]
    if len(inner) == 1 and inner[0] in _WRAPPED_UNDER and isinstance(value[inner[0]], dict):
        return _a_schema(value[inner[0]])
    schema_json = json.dumps(value)
    _compiled(schema_json)
    return schema_json


@local_check(
    lambda check: "to be JSON that fits the schema",
    written_as=AnyJson,
    prepare=_a_schema,
    modifiers=PICKS,
    may_name_file=True,
    warnings=lambda schema_json: _compiled(schema_json)[1],
)
def json_schema(check: Check, subject: Subject) -> Finding:
    """The reply is JSON that fits this schema, or schema file."""
    from jsonschema.exceptions import best_match

    if subject.parts:
        documents = subject.parts
    elif subject.is_json:
        documents = [subject.value]
    else:
        try:
            documents = [parse_json(subject.value)]
        except ValueError as error:
            refuse_wrapped_json(subject.value)
            return Finding(False, reason=f"not JSON: {error}")
    with bounded_time():
        validator, _ = _compiled(check.expected)
        misfits = [best_match(validator.iter_errors(document)) for document in documents]
    for misfit in misfits:
        if misfit is not None:
            return Finding(False, reason=f"at {misfit.json_path}: {misfit.message}")
    return Finding(True)
