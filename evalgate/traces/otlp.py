"""Spans from OTLP, in protobuf or in JSON."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from evalgate.base.frozen import frozen

EXPORT_AS_OTLP = "Export the traces as OTLP JSON, as the OpenTelemetry Collector's `file` exporter writes it"
_FAILED = (2, "STATUS_CODE_ERROR")
_HEX_ID = re.compile(r"[0-9a-fA-F]{16}|[0-9a-fA-F]{32}")


@frozen(slots=True)
class Span:
    trace_id: str
    id: str
    parent_id: str  # empty for a root
    name: str
    scope: str  # the instrumentor that wrote it
    start_ns: int
    end_ns: int  # 0 while it is still open, which only a function's host can tell
    attributes: dict[str, Any]
    dropped_attributes: int
    error: str | None  # its status message if it failed, which may be empty


def spans_in_protobuf(body: bytes) -> list[Span]:
    """Raises ValueError."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        export = TracesData.FromString(body)
    except DecodeError as error:
        raise ValueError(str(error)) from None
    spans = []
    for resource in export.resource_spans:
        for scope in resource.scope_spans:
            spans += [_protobuf_span(span, scope.scope.name) for span in scope.spans]
    return spans


def _protobuf_span(span: Any, scope: str) -> Span:
    return Span(
        trace_id=span.trace_id.hex(),
        id=span.span_id.hex(),
        parent_id=span.parent_span_id.hex() if any(span.parent_span_id) else "",
        name=span.name,
        scope=scope,
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        attributes={pair.key: _protobuf_value(pair.value) for pair in span.attributes},
        dropped_attributes=span.dropped_attributes_count,
        error=span.status.message if span.status.code in _FAILED else None,
    )


def _protobuf_value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_protobuf_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: _protobuf_value(pair.value) for pair in value.kvlist_value.values}
    if kind in (None, "bytes_value"):
        return None
    return getattr(value, kind)


def is_export(document: Any) -> bool:
    """Whether this JSON claims to be OTLP."""
    return _resources(document) is not None


def spans_in_json(document: Any) -> list[Span]:
    """Raises ValueError. Protobuf's own JSON parser is of no use here, since it would read hex ids as base64."""
    resources = _resources(document)
    if resources is None:
        raise ValueError("it has no `resourceSpans`")
    try:
        return list(_json_spans(resources))
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        raise ValueError("a span lacks its ids, or has a field of the wrong type") from None


def _resources(document: Any) -> list[Any] | None:
    """Stores wrap an export: Tempo in `trace`, and Jaeger in `result`. Tempo's first API says `batches`."""
    if not isinstance(document, dict):
        return None
    for holder in (document, document.get("trace"), document.get("result")):
        if isinstance(holder, dict) and isinstance(holder.get("resourceSpans"), list):
            return list(holder["resourceSpans"])
    batches = document.get("batches")
    if isinstance(batches, list) and batches and isinstance(batches[0], dict) and "resource" in batches[0]:
        return batches
    return None


def _json_spans(resources: list[Any]) -> Iterator[Span]:
    for resource in resources:
        # The second name is that of OTLP before 0.15.
        for scope in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or ():
            scope_name = (scope.get("scope") or scope.get("instrumentationLibrary") or {}).get("name") or ""
            for span in scope.get("spans") or ():
                yield _json_span(span, str(scope_name))


def _json_span(span: Any, scope: str) -> Span:
    status = span.get("status") or {}
    parent_id = _json_id(span.get("parentSpanId") or "")
    return Span(
        trace_id=_json_id(span["traceId"]),
        id=_json_id(span["spanId"]),
        parent_id=parent_id if parent_id.strip("0") else "",
        name=str(span.get("name") or ""),
        scope=scope,
        start_ns=_nanoseconds(span.get("startTimeUnixNano")),
        end_ns=_nanoseconds(span.get("endTimeUnixNano")),
        attributes=_json_pairs(span.get("attributes")),
        dropped_attributes=int(span.get("droppedAttributesCount") or 0),
        error=str(status.get("message") or "") if status.get("code") in _FAILED else None,
    )


def _nanoseconds(written: Any) -> int:
    time = int(written or 0)
    if not 0 <= time < 2**64:
        raise ValueError(f"{time} is not a time")
    return time


def _json_id(written: str) -> str:
    """In hex, as OTLP says, or in base64, as some stores write it."""
    if _HEX_ID.fullmatch(written):
        return written.lower()
    return base64.b64decode(written, validate=True).hex()


def _json_pairs(pairs: Any) -> dict[str, Any]:
    return {str(pair["key"]): _json_value(pair.get("value") or {}) for pair in pairs or ()}


def _json_value(value: Any) -> Any:
    if "intValue" in value:
        return int(value["intValue"])
    if "arrayValue" in value:
        return [_json_value(item) for item in value["arrayValue"].get("values") or ()]
    if "kvlistValue" in value:
        return _json_pairs(value["kvlistValue"].get("values"))
    for kind in ("stringValue", "doubleValue", "boolValue"):
        if kind in value:
            return value[kind]
    return None
