"""Reads a dataset, whatever its format."""

import csv
import hashlib
import io
from pathlib import Path

from evalgate import limits
from evalgate.errors import UsageError
from evalgate.model import Lineage
from evalgate.suite.datasets.config import DatasetConfig
from evalgate.suite.datasets.rows import Dataset, Row
from evalgate.suite.files import decode, read_bytes
from evalgate.values import parse_json


def read_dataset(config: DatasetConfig, folder: Path) -> Dataset:
    path = folder / (config.path or "")
    data = read_bytes(path, limits.DATASET_BYTES)
    text = decode(data, path)
    if path.suffix.lower() == ".csv":
        reader = csv.DictReader(io.StringIO(text, newline=""))
        rows = [Row(values, number) for number, values in enumerate(reader, 2)]
    else:
        rows = [Row(parse_json(line), number) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not rows:
        raise UsageError(f"{path}: has no rows, so nothing would run. Add some.")
    rows = rows[: config.limit]
    return Dataset(rows, Lineage(source=path.as_posix(), sha256=hashlib.sha256(data).hexdigest(), rows=len(rows)))
