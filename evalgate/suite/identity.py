"""Names the cases of a dataset so that inserting a row, or editing a note, renames nothing."""

import hashlib
from collections import Counter

from evalgate.base.json_values import as_text, is_blank
from evalgate.config.columns import Columns
from evalgate.config.yaml_source import Location
from evalgate.suite.patterns import Mistake


def case_digest(definition: str, content: str) -> str:
    return hashlib.sha256(f"{definition}{content}".encode()).hexdigest()[:16]


class CaseNames:
    def __init__(self, eval_id: str, location: Location) -> None:
        self._eval_id = eval_id
        self._location = location
        self._copies: Counter[str] = Counter()
        self._own_ids: dict[str, tuple[int, str]] = {}

    def name(self, row: Columns, number: int, content: str) -> str:
        """Identical rows all run, but two different ones cannot claim one id."""
        row_id = content[:10]
        if not is_blank(own := row.get("id")):
            row_id = " ".join(as_text(own).split())
            first, first_content = self._own_ids.setdefault(row_id, (number, content))
            if first_content != content:
                raise Mistake(self._location, f"the id `{row_id}` is also that of row {first}. Give each row its own")
        self._copies[row_id] = copy = self._copies.get(row_id, 0) + 1
        return f"{self._eval_id}/{row_id}{f'~{copy}' if copy > 1 else ''}"
