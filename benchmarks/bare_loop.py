"""The least that a Python program can do with the benchmark's suite: no library, no file. Arguments: URL CONCURRENCY"""

import asyncio
import json
import sys
from pathlib import Path
from urllib.parse import urlsplit

URL, CONCURRENCY = urlsplit(sys.argv[1]), int(sys.argv[2])
ROWS = map(json.loads, Path("rows.jsonl").read_text().splitlines())


async def work() -> int:
    reader, writer = await asyncio.open_connection(URL.hostname, URL.port)
    passed = 0
    for row in ROWS:
        body = json.dumps({"messages": [{"role": "user", "content": row["input"]}]}).encode()
        writer.write(b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        passed += row["expected"].encode() in await reader.readuntil(b"}}")
    return passed


async def main() -> None:
    print(sum(await asyncio.gather(*(work() for _ in range(CONCURRENCY)))), "passed")


asyncio.run(main())
