"""An agent that costs almost nothing to serve. It answers `say TEXT` with TEXT, and prints its port."""

import argparse
import asyncio
import json
import random
from contextlib import suppress

FAULTS = ("reset", "503", "cut", "stall")


def response(status: int, body: str, *headers: str, missing: int = 0) -> bytes:
    lines = [f"HTTP/1.1 {status} X", *headers, f"Content-Length: {len(body) + missing}", "", body]
    return "\r\n".join(lines).encode()


def last_message(body: bytes) -> str:
    content = json.loads(body)["messages"][-1]["content"]
    if isinstance(content, str):
        return content
    text, *files = content
    return f"{text['text']} with {len(files)} file"


class Agent:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.dice = random.Random(0)
        self.busy = 0

    async def connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while not writer.is_closing():
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(head.partition(b"content-length:")[2].partition(b"\r")[0] or 0)
                body = await reader.readexactly(length)
                if not body:
                    writer.write(response(405, ""))
                elif self.busy >= self.options.places:
                    writer.write(response(429, "", "Retry-After: 1"))
                else:
                    await self.answer(last_message(body), reader, writer)
        writer.close()

    async def answer(self, message: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.busy += 1
        await asyncio.sleep(self.options.latency)
        self.busy -= 1
        said = {"role": "assistant", "content": message.removeprefix("say ") + " ." * (self.options.padding // 2)}
        fault = self.dice.random() < self.options.fault_rate and self.dice.choice(FAULTS)
        if fault == "reset":
            writer.transport.abort()
        elif fault == "503":
            writer.write(response(503, ""))
        elif fault == "cut":
            event = f"data: {json.dumps({'choices': [{'index': 0, 'delta': said}]})}\n\n"
            writer.write(response(200, event, "Content-Type: text/event-stream", missing=self.dice.randrange(2)))
            writer.close()
        elif fault == "stall":
            await reader.read()  # until the client gives up
        else:
            choice = {"index": 0, "message": said, "finish_reason": "stop"}
            usage = {"prompt_tokens": 10, "completion_tokens": 5}
            body = json.dumps({"model": "benchmark", "choices": [choice], "usage": usage})
            writer.write(response(200, body, "Content-Type: application/json"))


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=0.1, help="Seconds for each reply.")
    parser.add_argument("--padding", type=int, default=0, help="Bytes to add to each reply.")
    parser.add_argument("--places", type=int, default=10_000, help="Requests taken at once; the rest get a 429.")
    parser.add_argument("--fault-rate", type=float, default=0, help=f"The share of calls that meet one of {FAULTS}.")
    server = await asyncio.start_server(Agent(parser.parse_args()).connection, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.sleep(4 * 3600)  # so that it ends by itself if its benchmark dies


if __name__ == "__main__":
    asyncio.run(main())
