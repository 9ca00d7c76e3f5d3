"""A request, and its reply as it arrives."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from evalgate.base import limits
from evalgate.base.errors import TryFailed


@dataclass(frozen=True, slots=True)
class Request:
    body: Any = None
    method: str = "POST"
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] | None = None
    path: str | None = None  # relative to the endpoint's URL, as a link in a page would be


class Reply:
    def __init__(self, response: httpx.Response, sent_at: float, *, redirected: bool) -> None:
        self.redirected = redirected
        self.response = response
        self.sent_at = sent_at
        self.media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        # One layer of gzip grows a chunk at most a thousandfold; other codings have no such bound.
        coding = self.response.headers.get("content-encoding", "identity").lower()
        if coding not in ("identity", "gzip", "deflate"):
            raise TryFailed("bad_reply", "the reply is in a content encoding that was not asked for", coding)
        size = 0
        async for chunk in self.response.aiter_bytes():
            size += len(chunk)
            if size > limits.REPLY_BYTES:
                raise TryFailed("bad_reply", f"the reply is above the limit of {limits.REPLY_BYTES // limits.MIB} MiB")
            yield chunk

    async def text(self) -> str:
        return b"".join([chunk async for chunk in self.chunks()]).decode(self.response.encoding or "utf-8", "replace")
