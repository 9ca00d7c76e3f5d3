"""Digests of JSON values. Stored ids rest on them, so their spelling never changes."""

import hashlib
import json

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str)


def canonical_json(value: object) -> bytes:
    """One spelling for each JSON value: sorted keys, no spaces, ASCII only."""
    return _CANONICAL.encode(value).encode()


def digest_of(value: object) -> str:
    return hashlib.sha256(canonical_json(value)).hexdigest()
