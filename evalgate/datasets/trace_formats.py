"""Tells a file of traces from a file of rows, and names the formats of traces that are not read."""

from collections.abc import Iterator
from itertools import chain

from evalgate.base.errors import Problem
from evalgate.datasets.rows import Row, RowProblems
from evalgate.traces.otlp import EXPORT_AS_OTLP, is_export

_ZSTD = b"\x28\xb5\x2f\xfd"
# Each by keys that its rows have.
_OTHER_FORMATS = (
    ("an MLflow trace", {"info", "data.spans"}),
    ("a Jaeger trace in the form of its UI", {"traceID", "spans"}),
    ("a Phoenix trace", {"traceId", "spans"}),
    ("a Phoenix span", {"context", "span_kind", "start_time"}),
    ("a Phoenix span", {"context.trace_id", "context.span_id"}),
    ("a span from OpenTelemetry's console exporter", {"context", "parent_id", "start_time", "resource"}),
    ("a Langfuse observation", {"traceId", "type", "startTime"}),
    ("a Langfuse observation", {"trace_id", "type", "start_time"}),
    ("a Zipkin span", {"traceId", "id", "localEndpoint"}),
    ("an Application Insights row", {"OperationId", "DependencyType"}),
    ("an Application Insights row", {"operation_Id", "customDimensions"}),
    ("an Application Insights row", {"TraceId", "SpanId", "TimeGenerated"}),
    ("a query result of Application Insights", {"tables.PrimaryResult"}),
    ("OTLP in protobuf's own spelling of JSON", {"resource_spans"}),
)


def refuse_binary_export(data: bytes, problems: RowProblems) -> None:
    name = None
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        name = "Parquet"
    elif _ZSTD in (data[:4], data[4:8]):
        name = "compressed with zstd"
    elif data.startswith(b"\x00") and data.startswith(b"\x0a", 4):  # each export after its length
        name = "OTLP in protobuf"
    if name:
        raise problems.fatal(f"is {name}, which is not read", "Save rows as .jsonl or .csv, and traces as OTLP JSON")


def with_traces_as_rows(rows: Iterator[Row], problems: RowProblems) -> Iterator[Row]:
    """The rows of a JSON file as they are, unless they are exports."""
    first = next(rows, None)
    if first is None:
        return rows
    rows = chain([first], rows)
    if is_export(first.values):
        from evalgate.datasets.traces import trace_rows

        return trace_rows(rows, problems)
    _note_other_format(first, problems)
    return rows


def _note_other_format(row: Row, problems: RowProblems) -> None:
    """Its rows may still serve an eval that knows their columns, so it is no mistake yet."""
    found = set(row.values)
    if isinstance(row.values.get("data"), dict):
        found.update(f"data.{key}" for key in row.values["data"])
    if isinstance(row.values.get("tables"), list):
        found.update(f"tables.{table.get('name')}" for table in row.values["tables"] if isinstance(table, dict))
    for name, keys in _OTHER_FORMATS:
        if keys <= found:
            problems.warn(row.number, f"this is {name}, and is read as a plain row", EXPORT_AS_OTLP)
            where = f"{problems.source}:{row.number}"
            problems.other_format = Problem(f"this is {name}, a format that is not read", EXPORT_AS_OTLP, where)
            return
