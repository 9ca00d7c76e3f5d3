"""A dataset's row, as templates and evals see it."""

from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any

from evalgate.base.json_values import as_text, digest_of, is_blank

SESSION_STATE = "session_state"  # the column of what an agent's session holds before its first turn
WHOLE_ROW = "*"  # among the names of columns, it stands for all


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """`Expected Answer ` in a spreadsheet is `expected_answer` in a template."""
    return "_".join(name.replace("-", " ").casefold().split())


class Columns(Mapping[str, Any]):
    """A row whose columns are found by their exact names, or else whatever the spacing and letter case."""

    __slots__ = ("_values",)

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def _spelling(self, name: object) -> str | None:
        """The name as this row spells it, or None if it has no such column."""
        if isinstance(name, str) and name in self._values:
            return name
        wanted = column_key(str(name))
        for column in self._values:
            if column_key(column) == wanted:
                return column
        return None

    def __getitem__(self, name: str) -> Any:
        return self._values[self._spelling(name) or name]

    # Mapping's own versions raise and catch a KeyError, for each row of a large dataset.
    def __contains__(self, name: object) -> bool:
        return self._spelling(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(self._spelling(name) or name, default)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def row_digest(row: Columns, columns: Collection[str]) -> str:
    """A digest of these columns. Scalars count as text and names as their keys, so it is the same in every format."""
    names = row if WHOLE_ROW in columns else columns
    cells = {}
    for name in names:
        cell = row.get(name)
        if is_blank(cell):
            continue
        if not isinstance(cell, (str, dict, list)):
            cell = as_text(cell)
        cells[column_key(name)] = cell
    return digest_of(cells)
