"""An eval's `dataset:` as users write it: a file's name, or a mapping."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from evalgate.config.file_model import Count, FileModel, Name, short_for


def _check_table_name(name: str) -> str:
    """The name goes into SQL as it is."""
    if not re.fullmatch(r"\w+\.\w+\.\w+", name, re.ASCII):
        raise ValueError(f"`{name}` is not a table's name. Write catalog.schema.table, in letters, digits and `_`")
    return name


class DatasetConfig(FileModel):
    path: Name | None = Field(None, description="A JSONL, JSON, CSV, TSV, YAML or .xlsx file.")
    sheet: Name | None = Field(None, description="The sheet of a workbook. Default: the first.")
    table: Annotated[str, AfterValidator(_check_table_name)] | None = Field(
        None, description="A Unity Catalog table: catalog.schema.table."
    )
    warehouse: Name | None = Field(None, description="The SQL warehouse's id. Default: DATABRICKS_WAREHOUSE_ID.")
    limit: Count | None = Field(None, description="Take only this many rows.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.table is None):
            raise ValueError("a dataset needs either `path` or `table`. Give one of them")
        if self.table and self.sheet:
            raise ValueError("`sheet` goes with an .xlsx `path`, not with `table`. Remove it")
        if self.path and self.warehouse:
            raise ValueError("`warehouse` goes with `table`, not with `path`. Remove it")
        return self


DatasetField = Annotated[DatasetConfig, short_for("path", DatasetConfig | str)]
