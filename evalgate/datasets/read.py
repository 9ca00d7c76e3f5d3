"""Reads a dataset, whatever its format."""

import hashlib
import math
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from evalgate.base import limits
from evalgate.base.manifest import Lineage
from evalgate.config.columns import column_key
from evalgate.config.files import decode, read_bytes
from evalgate.config.yaml_syntax import MARKDOWN_FENCE
from evalgate.datasets import promptfoo
from evalgate.datasets.config import DatasetConfig
from evalgate.datasets.delimited import delimited_rows
from evalgate.datasets.documents import json_rows, yaml_rows
from evalgate.datasets.header import rows_below_header
from evalgate.datasets.prompts import INPUT_COLUMNS, warn_of_unsent
from evalgate.datasets.rows import Dataset, Row, RowProblems
from evalgate.datasets.trace_formats import refuse_binary_export, with_traces_as_rows

_JSON = (".jsonl", ".ndjson", ".json")
_YAML = (".yaml", ".yml")
_DELIMITED = (".csv", ".tsv", ".tab", ".txt")  # Excel saves "Unicode Text" as .txt
_WORKBOOK = (".xlsx", ".xlsm")
_USUAL_COLUMNS = (*INPUT_COLUMNS, "expected", "ground_truth", "ideal")


def read_dataset(config: DatasetConfig, folder: Path, columns: Collection[str] = ()) -> Dataset:
    """`columns` are those that the eval reads. They tell a sheet's header from a title above it."""
    path = folder / (config.path or "")
    suffix = path.suffix.lower()
    problems = RowProblems(str(path))
    size_limit = limits.YAML_BYTES if suffix in _YAML else limits.DATASET_BYTES
    data = read_bytes(path, size_limit)
    known = {*_USUAL_COLUMNS, *map(column_key, columns)}

    most_rows = limits.DATASET_ROWS + 1  # enough to tell that there are too many
    if config.limit:
        most_rows = min(config.limit, most_rows)
    rows = list(islice(_parse_rows(data, path, config.sheet, known, problems), most_rows))
    if len(rows) > limits.DATASET_ROWS:
        raise problems.fatal(f"has more than the limit of {limits.DATASET_ROWS:,} rows", "Split it, or set `limit`")

    for index, row in enumerate(rows):
        if promptfoo.is_test(row.values):
            rows[index] = promptfoo.as_test(row, problems)
    warn_of_unsent(rows, problems)
    warnings = problems.conclude()
    if not rows:
        lacking = "rows below its header" if suffix in _DELIMITED + _WORKBOOK else "rows"
        raise problems.fatal(f"has no {lacking}, so nothing would run", "Add some")
    lineage = Lineage(source=path.as_posix(), sha256=hashlib.sha256(data).hexdigest(), rows=len(rows))
    error_cells = problems.error_cells_by_column(rows[-1].number if len(rows) == config.limit else math.inf)
    return Dataset(rows, lineage, warnings, problems.other_format, problems.has_pictures, error_cells)


def _parse_rows(data: bytes, path: Path, sheet: str | None, known: set[str], problems: RowProblems) -> Iterator[Row]:
    suffix = path.suffix.lower()
    if data.startswith(b"version https://git-lfs."):
        raise problems.fatal("is a Git LFS pointer, not the data", "Check out with `lfs: true`, or run `git lfs pull`")
    refuse_binary_export(data, problems)
    if suffix in _WORKBOOK:
        from evalgate.datasets.workbook import sheet_lines

        return rows_below_header(sheet_lines(data, sheet, known, problems), known, problems)
    if suffix not in _JSON + _YAML + _DELIMITED:
        raise problems.fatal("is of no known format", "Save it as .jsonl, .json, .csv, .tsv, .yaml or .xlsx")
    if data.startswith(b"PK\x03\x04"):
        raise problems.fatal(f"is a workbook or an archive, not {suffix} text", "If it is a workbook, name it .xlsx")
    if sheet is not None:
        raise problems.fatal("has no sheets, but `sheet` is set", "Remove it, or name an .xlsx file")
    # Line ends are made alike inside cells too, so a checkout on Windows has the same messages and ids.
    text = decode(data, path, problems.remarks).replace("\r\n", "\n").replace("\r", "\n")
    if text.startswith("```"):
        raise problems.fatal(MARKDOWN_FENCE.cause, MARKDOWN_FENCE.advice, line=1)
    if suffix in _JSON:
        return with_traces_as_rows(json_rows(text, problems, one_a_line=suffix != ".json"), problems)
    if suffix in _YAML:
        return yaml_rows(text, path, problems)
    return delimited_rows(text, known, problems, tabs=suffix != ".csv")
