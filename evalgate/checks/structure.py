"""The `json_schema` check."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from evalgate.base.cpu_limit import bounded_time
from evalgate.base.json_values import parse_json
from evalgate.checks.check import PICKS, AnyJson, Check, Finding, Subject, local_check

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


@lru_cache(maxsize=256)
def _validator(schema_json: str) -> "Validator":
    import jsonschema
    import referencing
    import referencing.exceptions
    import referencing.jsonschema

    schema = json.loads(schema_json)
    dialect = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    # An empty registry fetches nothing, so a remote `$ref` is an error.
    registry: referencing.Registry[Any] = referencing.Registry()
    try:
        dialect.check_schema(schema)
        root = referencing.Resource.from_contents(schema, referencing.jsonschema.DRAFT202012)
        _resolve_references(root, registry.resolver_with_root(root))
    except jsonschema.SchemaError as error:
        raise ValueError(f"the schema is not valid at {error.json_path}: {error.message}. Correct it") from None
    except referencing.exceptions.Unresolvable as error:
        advice = "Put it under `$defs`"
        raise ValueError(f"`$ref: {error.ref}` is not in the schema, and none is fetched. {advice}") from None
    return dialect(schema, registry=registry, format_checker=dialect.FORMAT_CHECKER)


def _resolve_references(resource: Any, resolver: Any) -> None:
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        resolver.lookup(resource.contents["$ref"])
    for child in resource.subresources():
        _resolve_references(child, resolver.in_subresource(child))


def _a_schema(value: Any) -> str:
    if not isinstance(value, dict):
        raise ValueError("it takes a schema or the name of a `.json` file. For any JSON at all, write `{}`")
    schema_json = json.dumps(value)
    _validator(schema_json)
    return schema_json


@local_check(lambda check: "to be JSON that fits the schema", written_as=AnyJson, prepare=_a_schema, modifiers=PICKS)
def json_schema(check: Check, subject: Subject) -> Finding:
    """The reply is JSON that fits this schema, or schema file."""
    from jsonschema.exceptions import best_match

    try:
        document = subject.value if subject.is_json else parse_json(subject.value)
    except ValueError as error:
        return Finding(False, reason=f"not JSON: {error}")
    with bounded_time():
        misfit = best_match(_validator(check.expected).iter_errors(document))
    return Finding(misfit is None, reason=None if misfit is None else f"at {misfit.json_path}: {misfit.message}")
