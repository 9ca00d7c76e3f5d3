"""A pytest plugin that holds each exchange with the fake GitHub against GitHub's OpenAPI description.

The fake keeps only the fields that evalgate reads. Here its replies get the other required ones too, with empty values,
so that they can be validated whole, and so that the action meets them.
"""

import json
import re
from functools import cache

import jsonschema
import pytest

from tests.fakes import github
from tests.interop.parts import installed

_EMPTY = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
_BOOKKEEPING = {"deployment": "statuses", "issue-comment": "number", "status": "sha", "simple-commit-status": "sha"}
_OF_ANY_CALL = (401, 403, 404)
_mistakes, _called = [], set()


@cache
def _description():
    def with_null(schema):
        nullable = schema.pop("nullable", None) is True
        return {"anyOf": [schema, {"type": "null"}]} if nullable else schema

    return json.loads(installed("openapi/api.github.com.json").read_bytes(), object_hook=with_null)


def _resolved(part):
    while "$ref" in part:
        _, _, kind, name = part["$ref"].split("/")
        part = _description()["components"][kind][name] | {"called": name}
    return part


@cache
def _operation(method, path):
    """Of several that fit, the one with the fewest placeholders."""
    path = re.sub(r"(?<=/compare/).*", "range", path)
    paths = {key: each for key, each in _description()["paths"].items() if method.lower() in each}
    fitting = [key for key in paths if re.fullmatch(re.sub(r"\{.*?\}", "[^/]+", key), path)]
    template = min(fitting, key=lambda key: key.count("{"))
    return template, paths[template][method.lower()]


def _completed(value, schema, where):
    """`...` stands for a value that the fake does not have."""
    schema = _resolved(schema)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        nothing = value in (..., None) and {"type": "null"} in options
        return None if nothing else _completed(value, options[0] | {"called": schema.get("called")}, where)
    if isinstance(value, list):
        return [_completed(item, schema["items"], where) for item in value]
    if "properties" not in schema or not (value is ... or isinstance(value, dict)):
        return schema.get("enum", [_EMPTY.get(schema.get("type"), {})])[0] if value is ... else value
    given = {
        key: item
        for key, item in (() if value is ... else value.items())
        if key != _BOOKKEEPING.get(schema.get("called"))
    }
    _mistakes.extend(f"{where}: GitHub has no `{key}` there" for key in given.keys() - schema["properties"].keys())
    whole = dict.fromkeys(schema.get("required", ()), ...) | given
    return {key: _completed(item, schema["properties"].get(key, {}), f"{where}.{key}") for key, item in whole.items()}


def _validate(value, schema, where):
    validator = jsonschema.Draft4Validator({"allOf": [schema], "components": _description()["components"]})
    _mistakes.extend(f"{where}{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value))


def _check_request(request, operation, where):
    parameters = {
        each["name"]: each["schema"]
        for each in map(_resolved, operation.get("parameters", ()))
        if each["in"] == "query"
    }
    for name, text in request.query.items():
        if name in parameters:
            _validate(
                int(text) if parameters[name].get("type") == "integer" else text, parameters[name], f"{where} {name}"
            )
        else:
            _mistakes.append(f"{where}: takes no `{name}`")
    if request.body or operation.get("requestBody", {}).get("required"):
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        _validate(request.json, schema | {"additionalProperties": False}, f"{where} request")


def _checked(answer):
    def checked(self, request):
        response = answer(self, request)
        if not request.path.startswith("/api/v3/"):  # a page, or GraphQL
            return response
        template, operation = _operation(request.method, request.path.removeprefix("/api/v3"))
        where = f"{request.method} {template}"
        _check_request(request, operation, where)
        described = _resolved(operation["responses"].get(str(response.status), {}))
        if not described and response.status not in (*_OF_ANY_CALL, 422):
            _mistakes.append(f"{where}: never answers {response.status}")
        if schema := described.get("content", {}).get("application/json", {}).get("schema"):
            response.body = _completed(response.body, schema, where)
            _validate(response.body, schema, f"{where} {response.status}")
        _called.add((request.method, request.path))
        return response

    return checked


def pytest_configure():
    github.GitHub._answer = _checked(github.GitHub._answer)


@pytest.fixture(autouse=True)
def as_github_describes_it():
    yield
    found = sorted(set(_mistakes))
    _mistakes.clear()
    assert not found, "\n".join(found)


@pytest.fixture(autouse=True, scope="session")
def every_route_is_called():
    yield
    for method, pattern, *_ in github._ROUTES:
        route = re.compile(rf"/api/v3/repos/[^/]+/[^/]+/?{pattern}")
        assert any(verb == method and route.fullmatch(path) for verb, path in _called), f"{method} {pattern}"
