"""Writes the requests that Python's OpenTelemetry SDK makes of a web service's spans.

Usage: otlp_python_service.py DIR REQUESTS
"""

import random
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

BATCH_SPANS = 512
TABLES = ["accounts", "invoices", "invoice_lines", "payments"]


def serve(provider: TracerProvider) -> None:
    account = random.randrange(1_000_000)
    with provider.get_tracer("flask", "0.61b0").start_as_current_span(
        "GET /accounts/<id>/invoices",
        kind=SpanKind.SERVER,
        attributes={
            "http.method": "GET",
            "http.route": "/accounts/<id>/invoices",
            "http.target": f"/accounts/{account}/invoices?page={random.randrange(9)}",
            "http.user_agent": "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
            "net.peer.ip": f"10.1.{random.randrange(256)}.{random.randrange(256)}",
            "net.peer.port": random.randrange(32768, 61000),
            "request.id": str(uuid.uuid4()),
            "http.status_code": 200,
        },
    ) as server:
        for table in random.choices(TABLES, k=random.randrange(1, 8)):
            provider.get_tracer("psycopg2", "0.61b0").start_span(
                "SELECT",
                kind=SpanKind.CLIENT,
                attributes={
                    "db.system": "postgresql",
                    "db.name": "billing",
                    "db.statement": f"SELECT id, total, currency, created_at FROM {table} "
                    "WHERE account_id = %s ORDER BY created_at DESC LIMIT %s",
                    "db.rows": random.randrange(200),
                    "net.peer.name": "db.internal",
                    "net.peer.port": 5432,
                },
            ).end()
        with provider.get_tracer("billing").start_as_current_span("price") as span:
            span.set_attributes({"discount": random.random(), "plans": ["basic", "storage"]})
            span.add_event("cache miss", {"key": f"rates:{account}"})
        if random.randrange(100) == 0:
            server.record_exception(KeyError(account))
            server.set_status(StatusCode.ERROR, "no such account")


def main(directory: Path, requests: int) -> None:
    exporter = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource.create({"service.name": "billing"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for _ in range(requests):
        serve(provider)
    spans: Sequence[ReadableSpan] = exporter.get_finished_spans()
    for first in range(0, len(spans), BATCH_SPANS):
        body = encode_spans(spans[first : first + BATCH_SPANS]).SerializeToString()
        (directory / f"{first:06}.pb").write_bytes(body)


main(Path(sys.argv[1]), int(sys.argv[2]))
