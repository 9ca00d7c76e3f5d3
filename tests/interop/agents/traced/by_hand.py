"""A function that writes its own spans, and may leave work behind."""

import asyncio
import json
import threading
import time

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.trace import get_tracer, set_tracer_provider

OUTPUT = [{"role": "assistant", "parts": [{"type": "text", "content": "Done."}]}]
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.output.messages": json.dumps(OUTPUT)}
tracer = get_tracer("shop")
tasks = []


def export_to_file():
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=open("exported", "a"))))  # noqa: SIM115
    set_tracer_provider(provider)


def refund(seconds=0):
    with tracer.start_as_current_span("execute_tool refund", attributes={"gen_ai.operation.name": "execute_tool"}):
        time.sleep(seconds)


async def refund_later():
    await asyncio.sleep(0.3)
    refund()


async def think_then_refund(seconds):
    await asyncio.sleep(0.1)
    with tracer.start_as_current_span("chat", attributes=CHAT):
        await asyncio.sleep(seconds)
    refund()


async def answer(message):
    if message == "export":
        export_to_file()
    if message == "task":
        tasks.append(asyncio.create_task(refund_later()))
    if message == "thread":
        asyncio.get_running_loop().run_in_executor(None, refund, 0.2)
    if message.startswith("think"):
        tasks.append(asyncio.create_task(think_then_refund(float(message.split()[1]))))
    if message == "own thread":
        threading.Timer(0.2, refund).start()
    if message == "hang":
        refund()
        time.sleep(60)
    tracer.start_span("chat of the shop", attributes=CHAT).end()
    return "Done."
