"""Reads a dataset, whatever its format."""

import hashlib
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from evalgate import limits
from evalgate.model import Lineage
from evalgate.suite.datasets import promptfoo
from evalgate.suite.datasets.config import DatasetConfig
from evalgate.suite.datasets.delimited import delimited_rows
from evalgate.suite.datasets.documents import json_rows, yaml_rows
from evalgate.suite.datasets.grid import grid_rows
from evalgate.suite.datasets.prompts import INPUT_COLUMNS, warn_of_unsent
from evalgate.suite.datasets.rows import Dataset, Findings, Row
from evalgate.suite.files import decode, read_bytes
from evalgate.suite.yaml_syntax import MARKDOWN_FENCE
from evalgate.templates import column_key

_JSON = (".jsonl", ".ndjson", ".json")
_YAML = (".yaml", ".yml")
_DELIMITED = (".csv", ".tsv", ".tab", ".txt")  # Excel saves "Unicode Text" as .txt
_WORKBOOK = (".xlsx", ".xlsm")
_USUAL_COLUMNS = (*INPUT_COLUMNS, "expected", "ground_truth", "ideal")


def read_dataset(config: DatasetConfig, folder: Path, columns: Collection[str] = ()) -> Dataset:
    """`columns` are those that the eval reads. They tell a sheet's header from a title above it."""
    path = folder / (config.path or "")
    findings = Findings(str(path))
    data = read_bytes(path, limits.YAML_BYTES if path.suffix.lower() in _YAML else limits.DATASET_BYTES)
    known = {*_USUAL_COLUMNS, *map(column_key, columns)}
    most = min(config.limit or limits.DATASET_ROWS + 1, limits.DATASET_ROWS + 1)
    rows = list(islice(_rows(data, path, config.sheet, known, findings), most))
    if len(rows) > limits.DATASET_ROWS:
        raise findings.fatal(f"has more than the limit of {limits.DATASET_ROWS:,} rows. Split it, or set `limit`.")
    rows = [promptfoo.as_test(row, findings) if promptfoo.is_test(row.values) else row for row in rows]
    warn_of_unsent(rows, findings)
    warnings = findings.conclude()
    if not rows:
        header = " below its header" if path.suffix.lower() in _DELIMITED + _WORKBOOK else ""
        raise findings.fatal(f"has no rows{header}, so nothing would run. Add some.")
    lineage = Lineage(source=path.as_posix(), sha256=hashlib.sha256(data).hexdigest(), rows=len(rows))
    return Dataset(rows, lineage, warnings)


def _rows(data: bytes, path: Path, sheet: str | None, known: set[str], findings: Findings) -> Iterator[Row]:
    suffix = path.suffix.lower()
    if data.startswith(b"version https://git-lfs."):
        raise findings.fatal("is a Git LFS pointer, not the data. Check out with `lfs: true`, or run `git lfs pull`.")
    if suffix in _WORKBOOK:
        from evalgate.suite.datasets.workbook import sheet_lines

        return grid_rows(sheet_lines(data, sheet, known, findings), known, findings)
    if suffix not in _JSON + _YAML + _DELIMITED:
        raise findings.fatal("is of no known format. Save it as .jsonl, .json, .csv, .tsv, .yaml or .xlsx.")
    if data.startswith(b"PK\x03\x04"):
        raise findings.fatal(f"is a workbook or an archive, not {suffix} text. If it is a workbook, name it .xlsx.")
    if sheet is not None:
        raise findings.fatal("has no sheets, but `sheet` is set. Remove it, or name an .xlsx file.")
    # Inside cells too, so that a checkout on Windows sends the same messages under the same ids.
    text = decode(data, path).replace("\r\n", "\n").replace("\r", "\n")
    if text.startswith("```"):
        raise findings.fatal(MARKDOWN_FENCE, 1)
    if suffix in _JSON:
        return json_rows(text, findings, one_a_line=suffix != ".json")
    if suffix in _YAML:
        return yaml_rows(text, path, findings)
    return delimited_rows(text, known, findings, tabs=suffix != ".csv")
