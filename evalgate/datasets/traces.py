"""A file of OpenTelemetry traces, in which each trace is a row."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalgate.base.records import Turn
from evalgate.datasets.rows import Row, RowProblems
from evalgate.targets.protocols.recorded import TRACE_COLUMN
from evalgate.traces.conventions import operation_of
from evalgate.traces.operations import Operation
from evalgate.traces.otlp import EXPORT_AS_OTLP, spans_in_json
from evalgate.traces.production import turn_in
from evalgate.traces.tree import Tree


def trace_rows(exports: Iterable[Row], problems: RowProblems) -> Iterator[Row]:
    """An exporter writes spans as they end, so a trace may be spread over many lines, among other traces."""
    traces: dict[str, list[Operation]] = {}
    lines: dict[str, int] = {}  # where each begins
    for export in exports:
        if export.values.keys() & {"resourceMetrics", "resourceLogs"}:
            continue
        try:
            spans = spans_in_json(export.values)
        except ValueError as error:
            raise problems.fatal(f"this is not OTLP JSON: {error}", EXPORT_AS_OTLP, line=export.number) from None
        for span in spans:
            lines.setdefault(span.trace_id, export.number)
            traces.setdefault(span.trace_id, []).append(operation_of(span))

    for trace_id, line in lines.items():
        tree = Tree(traces.pop(trace_id))
        if not (tree.model_calls or tree.of_kind("tool")):
            problems.warn(line, "a trace that shows no model call and no tool call is left out")
        else:
            yield Row(_columns(trace_id, turn_in(tree, trace_id)), line)


def _columns(trace_id: str, turn: Turn) -> dict[str, Any]:
    recorded = turn.model_dump(mode="json", exclude_defaults=True)
    columns: dict[str, Any] = {"id": trace_id, "input": turn.message, "reply": turn.reply}
    columns |= {name: recorded.get(name) for name in ("tool_calls", "context", "usage")}
    for call in columns["tool_calls"] or ():
        if call.pop("arguments_unknown", False):
            del call["arguments"]
    return columns | {TRACE_COLUMN: recorded["trace"]}
