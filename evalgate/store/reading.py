"""Turns a stored line or file back into a record: verified against its digest, migrated and validated."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import ValidationError

from evalgate.base.errors import UsageError
from evalgate.base.json_values import digest_of
from evalgate.base.manifest import MANIFEST_FORMAT, Manifest
from evalgate.base.records import Attempt
from evalgate.store.migrations import migrate_attempt, migrate_manifest

NO_EDITS = "Records cannot be edited: restore the folder, or run again"

_T = TypeVar("_T")
Json = dict[str, Any]


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
        raise UsageError(cause, "Name a run's output folder", where=error.filename) from None


def parse_attempt(record: Json) -> Attempt:
    migrate_attempt(record)
    return Attempt.model_validate(record)


def _parse_manifest(record: Json) -> Manifest:
    migrate_manifest(record)
    return Manifest.from_json(record)


def verified_attempt(line: bytes, where: str) -> Attempt:
    return _verified(line, Attempt.model_fields["format"].default, parse_attempt, where)


def verified_manifest(content: bytes, where: str) -> Manifest:
    return _verified(content, MANIFEST_FORMAT, _parse_manifest, where)


def _verified(content: bytes, wanted_format: str, parse: Callable[[Json], _T], where: str) -> _T:
    try:
        record = json.loads(content)
        found_format = record["schema"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise UsageError("is not an evalgate record", NO_EDITS, where=where) from None
    if found_format != wanted_format:
        cause = f"has the format `{found_format}`, and this release reads `{wanted_format}`"
        raise UsageError(cause, "Upgrade evalgate", where=where)
    # Over the stored JSON and not over the model, so that fields added by later releases change nothing.
    if record.get("digest") != digest_of({key: value for key, value in record.items() if key != "digest"}):
        raise UsageError(f"{_name_of(record)} was altered: its digest does not match", NO_EDITS, where=where)
    try:
        return parse(record)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise UsageError(f"`{field}` of {_name_of(record)} is not valid", NO_EDITS, where=where) from None


def _name_of(record: Json) -> str:
    case = record.get("case")
    if isinstance(case, dict):
        return f"{record.get('id')} (case {case.get('id')})"
    return "this record"
