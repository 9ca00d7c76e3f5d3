"""Fills in what a record of an earlier release does not say."""

import json
from contextlib import suppress
from typing import Any

from evalgate.base.redaction import MASK
from evalgate.store.scrub import SAID


def completed_attempt(record: Any) -> Any:
    """It changes the record in place. What is not of the right shape is left for validation to name."""
    with suppress(AttributeError, LookupError, TypeError):
        for turn in record.get("turns", ()):
            if "redacted" not in turn:
                turn["redacted"] = MASK in json.dumps([turn.get(key) for key in SAID])
        # Only Foundry's evaluators graded a try again.
        for check in record["checks"] if record.get("regraded") else ():
            check.setdefault("carried_over", check["kind"] != "foundry")
    return record
