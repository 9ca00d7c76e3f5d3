"""Lists that stand in a text, as in a spreadsheet's cell."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from evalgate.base.json_values import parse_json

_BRACKETED = re.compile(r"""\[(?:\s*|(?=.*[,"']).*)\]""", re.DOTALL)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_WITHOUT_COMMAS = re.compile(rf"\[\s*(?:(?:{_QUOTED.pattern})\s*)++\]")


def list_in(cell: str) -> list[Any] | None:
    """The list that a cell spells as JSON, Python or NumPy would, or None. `[1]` alone is more likely a citation."""
    cell = cell.strip()
    if not _BRACKETED.fullmatch(cell):
        return None
    with suppress(ValueError):
        return list(parse_json(cell))
    if _WITHOUT_COMMAS.fullmatch(cell):  # Python would join these texts into one
        cell = f"[{', '.join(_QUOTED.findall(cell))}]"
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a backslash that escapes nothing
        return list(parse_json(json.dumps(ast.literal_eval(cell))))
    return None
