"""A table in Databricks' Unity Catalog, read through a SQL warehouse."""

import logging
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from evalgate.auth.databricks import NO_SDK, Unreadable, cause_of, sign_in_settings
from evalgate.base import limits
from evalgate.base.errors import Inconclusive, UsageError
from evalgate.base.json_values import canonical_json, digest_of, is_blank, parse_json
from evalgate.base.manifest import Lineage
from evalgate.base.text import clip, counted, with_full_stop
from evalgate.base.threads import started
from evalgate.config.runtime import Machine
from evalgate.datasets.config import DatasetConfig
from evalgate.datasets.documents import DECODER
from evalgate.datasets.prompts import warn_of_unsent
from evalgate.datasets.rows import Dataset, Row, RowProblems

if TYPE_CHECKING:
    from databricks.sdk.service.sql import StatementResponse

_COLUMNS = ("inputs", "expectations")
_REQUEST_SECONDS = 60
_RETRY_SECONDS = 15
_CANCEL_SECONDS = 5


class _UnusableTable(Inconclusive):
    @property
    def messages(self) -> list[str]:
        """Each is a whole sentence, as the problems of a dataset in a file are."""
        return [with_full_stop(str(problem)) for problem in self.problems]


def read_table(config: DatasetConfig, machine: Machine, deadline_s: float | None) -> Dataset:
    """Raises Inconclusive if the table is unreadable or empty."""
    problems = RowProblems(f"table `{config.table}`")
    warehouse = config.warehouse or machine.environ.get("DATABRICKS_WAREHOUSE_ID", "").strip()
    if not warehouse:
        raise problems.fatal("no SQL warehouse is named", "Set `warehouse` beside `table`, or DATABRICKS_WAREHOUSE_ID")
    try:
        import databricks.sdk  # noqa: F401
    except ImportError:
        raise problems.fatal(NO_SDK) from None
    try:
        records = _Query(config, warehouse, machine, deadline_s).run()
    except Exception as error:  # the SDK passes on whatever its HTTP client and its parsers raise
        cause = machine.console.redactor.text(cause_of(error))
        raise _UnusableTable(f"{problems.source} cannot be read: {clip(cause, 600)}") from None
    if not records:
        raise _UnusableTable(f"{problems.source} has no rows, so nothing would run", "Add some")

    rows = [_as_row(record, number, problems) for number, record in enumerate(records, 1)]
    warn_of_unsent(rows, problems)
    try:
        warnings = problems.conclude()
    except UsageError as error:  # the table is not part of the commit, so its faults are not the author's
        raise _UnusableTable.of(error.problems) from None
    rows.sort(key=lambda row: canonical_json(row.values))  # a query has no order, and shards must agree on one
    digest = digest_of([row.values for row in rows])
    return Dataset(rows, Lineage(source=config.table or "", sha256=digest, rows=len(rows), mode="table"), warnings)


def _as_row(record: Mapping[str, Any], number: int, problems: RowProblems) -> Row:
    values = {column: record.get(column) for column in _COLUMNS}
    for column, cell in values.items():
        if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")):
            try:
                values[column] = parse_json(cell, DECODER)
            except ValueError:
                problems.refuse(number, f"`{column}` starts like JSON, but is not valid JSON", "Correct it")
    if is_blank(values["inputs"]) or values["inputs"] in ({}, []):
        problems.refuse(number, "`inputs` is empty", "Fill it in, or remove the row")
    return Row(values, number)


class _Query:
    def __init__(self, config: DatasetConfig, warehouse: str, machine: Machine, deadline_s: float | None) -> None:
        self._machine = machine
        self._sign_in = sign_in_settings(machine)
        self._warehouse = warehouse
        self._statement = f"SELECT {', '.join(_COLUMNS)} FROM {config.table}"
        if config.limit:
            self._statement += f" LIMIT {min(config.limit, limits.DATASET_ROWS + 1)}"
        self._seconds = min(limits.TABLE_SECONDS, deadline_s or limits.TABLE_SECONDS)
        self._given_up = threading.Event()
        self._too_slow = Unreadable(f"no result came within {self._seconds:g} s. Check that the warehouse can start")

    def run(self) -> list[dict[str, Any]]:
        """The table's rows, read on a thread that can be left behind: the SDK sleeps as any `Retry-After` asks."""
        reading = started(self._read)
        try:
            if wait([reading], self._seconds).done:
                return reading.result()
            raise self._too_slow
        finally:
            self._given_up.set()
            wait([reading], min(_CANCEL_SECONDS, self._seconds))

    def _read(self) -> list[dict[str, Any]]:
        from databricks.sdk.core import ApiClient, Config
        from databricks.sdk.service import sql

        logging.getLogger("databricks.sdk").setLevel(logging.CRITICAL)  # it would write past the console
        config = Config(**self._sign_in, http_timeout_seconds=_REQUEST_SECONDS, retry_timeout_seconds=_RETRY_SECONDS)
        self._machine.console.hide(config.authenticate()["Authorization"].removeprefix("Bearer "))
        self._api = sql.StatementExecutionAPI(ApiClient(config))  # type: ignore[no-untyped-call]
        response = self._api.execute_statement(
            self._statement,
            self._warehouse,
            disposition=sql.Disposition.INLINE,
            format=sql.Format.JSON_ARRAY,
            wait_timeout="0s",  # so that its id is known at once, and it can be cancelled
        )
        return self._records(self._wait_for_result(response))

    def _wait_for_result(self, response: "StatementResponse") -> "StatementResponse":
        statement_id = response.statement_id or ""
        pause = 0.1
        while _state(response) in ("PENDING", "RUNNING"):
            if self._given_up.wait(pause):
                with suppress(Exception):  # a courtesy: the warehouse is paid by the second
                    self._api.cancel_execution(statement_id)
                raise self._too_slow
            response = self._api.get_statement(statement_id)
            pause = min(2 * pause, 5)
        if _state(response) == "SUCCEEDED":
            return response
        cause = f"the query ended as {_state(response)}"
        if response.status and response.status.error:
            cause += f": {response.status.error.message}"
        raise Unreadable(cause)

    def _records(self, response: "StatementResponse") -> list[dict[str, Any]]:
        manifest = response.manifest
        if not manifest or manifest.total_row_count is None:
            raise Unreadable("the result does not say how many rows it has. Run again")
        if manifest.truncated or manifest.total_row_count > limits.DATASET_ROWS:
            advice = "Set `limit`"
            raise Unreadable(f"the result is cut short, or above the limit of {limits.DATASET_ROWS:,} rows. {advice}")
        names = []
        if manifest.schema and manifest.schema.columns:
            names = [(column.name or "").lower() for column in manifest.schema.columns]
        records = [dict(zip(names, cells, strict=True)) for cells in self._cells_by_row(response)]
        if len(records) != manifest.total_row_count:
            raise Unreadable(f"{counted(len(records), 'row')} came of {manifest.total_row_count:,}. Run again")
        return records

    def _cells_by_row(self, response: "StatementResponse") -> Iterator[list[str]]:
        """Fetches the result, chunk by chunk."""
        chunk = response.result
        index = 0
        while chunk and not self._given_up.is_set():
            yield from chunk.data_array or []
            if chunk.next_chunk_index is None or chunk.next_chunk_index <= index:
                return
            index = chunk.next_chunk_index
            chunk = self._api.get_statement_result_chunk_n(response.statement_id or "", index)


def _state(response: "StatementResponse") -> str:
    if response.status and response.status.state:
        return response.status.state.value
    return "UNKNOWN"
