"""Names the cases of a dataset so that inserting a row, or editing a note, renames nothing."""

from collections import Counter
from collections.abc import Collection

from evalgate.model import digest_of
from evalgate.templates import WHOLE_ROW, Columns, column_key
from evalgate.values import as_text, is_blank


def used_values(row: Columns, columns: Collection[str]) -> dict[str, str]:
    """As text and under plain names, so that the same rows in another format keep their ids."""
    names = row if WHOLE_ROW in columns else columns
    return {column_key(name): as_text(value) for name in names if not is_blank(value := row.get(name))}


class CaseNames:
    def __init__(self, eval_id: str) -> None:
        self._eval_id = eval_id
        self._seen: Counter[str] = Counter()
        self._own_ids: dict[str, tuple[int, dict[str, str]]] = {}

    def name(self, row: Columns, number: int, used: dict[str, str]) -> str:
        """Raises ValueError if two different rows claim one id. Identical rows all run."""
        own = row.get("id")
        row_id = digest_of(used)[:10] if is_blank(own) else " ".join(as_text(own).split())
        if not is_blank(own):
            first, values = self._own_ids.setdefault(row_id, (number, used))
            if values != used:
                raise ValueError(f"the id `{row_id}` is also that of row {first}. Give each row its own")
        self._seen[row_id] += 1
        copy = self._seen[row_id]
        return f"{self._eval_id}/{row_id}{f'~{copy}' if copy > 1 else ''}"
