"""A table in Databricks' Unity Catalog, read through a SQL warehouse."""

import logging
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from evalgate.auth.databricks import NO_SDK, Unreadable, cause_of, way_to_sign_in
from evalgate.base import limits
from evalgate.base.errors import Inconclusive, UsageError
from evalgate.base.json_values import canonical_json, digest_of, is_blank, parse_json
from evalgate.base.records import Lineage
from evalgate.base.text import clip, counted
from evalgate.base.threads import started
from evalgate.config.settings import Settings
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


def read_table(config: DatasetConfig, settings: Settings) -> Dataset:
    """Raises Inconclusive if the table is unreadable or empty."""
    problems = RowProblems(f"table `{config.table}`")
    warehouse = config.warehouse or settings.environ.get("DATABRICKS_WAREHOUSE_ID", "").strip()
    if not warehouse:
        raise problems.fatal("no SQL warehouse is named. Set `warehouse` beside `table`, or DATABRICKS_WAREHOUSE_ID.")
    try:
        import databricks.sdk  # noqa: F401
    except ImportError:
        raise problems.fatal(NO_SDK) from None
    try:
        cells = _Query(config, warehouse, settings).within_deadline()
    except Exception as error:  # the SDK passes on whatever its HTTP client and its parsers raise
        cause = settings.console.redactor.text(cause_of(error))
        raise Inconclusive(f"{problems.source} cannot be read: {clip(cause, 600).rstrip('.')}.") from None
    if not cells:
        raise Inconclusive(f"{problems.source} has no rows, so nothing would run. Add some.")

    rows = [_row(each, number, problems) for number, each in enumerate(cells, 1)]
    warn_of_unsent(rows, problems)
    try:
        warnings = problems.conclude()
    except UsageError as error:  # the table is not part of the commit, so its faults are not the author's
        raise Inconclusive(*error.problems) from None
    rows.sort(key=lambda row: canonical_json(row.values))  # a query has no order, and shards must agree on one
    digest = digest_of([row.values for row in rows])
    return Dataset(rows, Lineage(source=config.table or "", sha256=digest, rows=len(rows), mode="table"), warnings)


def _row(cells: Mapping[str, Any], number: int, problems: RowProblems) -> Row:
    values = {column: cells.get(column) for column in _COLUMNS}
    for column, cell in values.items():
        if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")):
            try:
                values[column] = parse_json(cell, DECODER)
            except ValueError:
                problems.refuse(number, f"`{column}` starts like JSON, but is not valid JSON. Correct it.")
    if is_blank(values["inputs"]) or values["inputs"] in ({}, []):
        problems.refuse(number, "`inputs` is empty. Fill it in, or remove the row.")
    return Row(values, number)


class _Query:
    def __init__(self, config: DatasetConfig, warehouse: str, settings: Settings) -> None:
        self._settings = settings
        self._sign_in = way_to_sign_in(settings)
        self._warehouse = warehouse
        most = min(config.limit or 0, limits.DATASET_ROWS + 1)
        self._statement = f"SELECT {', '.join(_COLUMNS)} FROM {config.table}{f' LIMIT {most}' if most else ''}"
        self._seconds = min(limits.TABLE_SECONDS, settings.options.deadline or limits.TABLE_SECONDS)
        self._given_up = threading.Event()
        self._too_slow = Unreadable(f"no result came within {self._seconds:g} s. Check that the warehouse can start")

    def within_deadline(self) -> list[dict[str, Any]]:
        """On a thread that can be left behind, since the SDK sleeps as long as any `Retry-After` asks."""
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
        self._settings.console.hide(config.authenticate()["Authorization"].removeprefix("Bearer "))
        self._api = sql.StatementExecutionAPI(ApiClient(config))  # type: ignore[no-untyped-call]
        response = self._api.execute_statement(
            self._statement,
            self._warehouse,
            disposition=sql.Disposition.INLINE,
            format=sql.Format.JSON_ARRAY,
            wait_timeout="0s",  # so that its id is known at once, and it can be cancelled
        )
        return self._rows(self._finished(response))

    def _finished(self, response: "StatementResponse") -> "StatementResponse":
        statement_id, pause = response.statement_id or "", 0.1
        while (state := _state(response)) in ("PENDING", "RUNNING"):
            if self._given_up.wait(pause):
                with suppress(Exception):  # a courtesy: the warehouse is paid by the second
                    self._api.cancel_execution(statement_id)
                raise self._too_slow
            response, pause = self._api.get_statement(statement_id), min(2 * pause, 5)
        if state != "SUCCEEDED":
            error = response.status and response.status.error
            raise Unreadable(f"the query ended as {state}{f': {error.message}' if error else ''}")
        return response

    def _rows(self, response: "StatementResponse") -> list[dict[str, Any]]:
        manifest = response.manifest
        if not manifest or manifest.total_row_count is None:
            raise Unreadable("the result does not say how many rows it has. Run again")
        if manifest.truncated or manifest.total_row_count > limits.DATASET_ROWS:
            advice = "Set `limit`"
            raise Unreadable(f"the result is cut short, or above the limit of {limits.DATASET_ROWS:,} rows. {advice}")
        names = [(column.name or "").lower() for column in (manifest.schema and manifest.schema.columns) or ()]
        rows = [dict(zip(names, cells, strict=True)) for chunk in self._chunks(response) for cells in chunk]
        if len(rows) != manifest.total_row_count:
            raise Unreadable(f"{counted(len(rows), 'row')} came of {manifest.total_row_count:,}. Run again")
        return rows

    def _chunks(self, response: "StatementResponse") -> Iterator[list[list[str]]]:
        chunk, index = response.result, 0
        while chunk and not self._given_up.is_set():
            yield chunk.data_array or []
            if chunk.next_chunk_index is None or chunk.next_chunk_index <= index:
                return
            index = chunk.next_chunk_index
            chunk = self._api.get_statement_result_chunk_n(response.statement_id or "", index)


def _state(response: "StatementResponse") -> str:
    return response.status.state.value if response.status and response.status.state else "UNKNOWN"
