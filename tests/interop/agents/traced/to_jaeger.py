"""The app as a preview has it: it exports to the team's own store, a second or so after its reply."""

import os

from opentelemetry import trace
from opentelemetry.exporter.zipkin.json import ZipkinExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

exporter = ZipkinExporter(endpoint=os.environ["ZIPKIN"], max_tag_value_length=1_000_000)  # this Jaeger has no OTLP port
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=1000))
trace.set_tracer_provider(provider)

from app import app as app  # noqa: E402
