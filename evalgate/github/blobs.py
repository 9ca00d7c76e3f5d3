"""Moves an artifact's bytes to and from signed URLs. No token goes with them."""

import base64
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import IO, Any
from urllib.parse import urlencode

import httpx

from evalgate.base import limits
from evalgate.github.failures import GitHubError, rejected, unanswered, with_retries
from evalgate.net.failures import BAD_SETTINGS, unusable_setting

BLOCK_BYTES = 8 * limits.MIB
MOST_BYTES = 4096 * limits.MIB  # of an artifact that is downloaded, and of each file in it
_VERSION = {"x-ms-version": "2026-04-06"}


class Blobs:
    @cached_property
    def _client(self) -> httpx.Client:
        try:
            return httpx.Client(timeout=30)
        except BAD_SETTINGS as error:
            raise GitHubError(unusable_setting(error)) from None

    @contextmanager
    def open(self, call: str, method: str, url: str, **options: Any) -> Iterator[httpx.Response]:
        """One try at a request, whose successful reply is yielded unread."""
        try:
            with self._client.stream(method, url, **options) as response:
                if not response.is_success:
                    raise rejected(call, response.status_code, response.headers, _message_in(response))
                yield response
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise unanswered(call, error) from None

    def upload(self, url: str, file: IO[bytes], mime_type: str) -> tuple[int, str]:
        """Returns the size and SHA-256 of what was sent."""
        file.seek(0)
        digest, blocks = hashlib.sha256(), []
        for index, block in enumerate(iter(partial(file.read, BLOCK_BYTES), b"")):
            digest.update(block)
            blocks.append(base64.b64encode(b"%012d" % index).decode())
            headers = {"Content-Type": "application/octet-stream"}
            with_retries(partial(self._put, url, block, headers, comp="block", blockid=blocks[-1]))
        listed = "".join(f"<Latest>{each}</Latest>" for each in blocks)
        listing = f'<?xml version="1.0" encoding="UTF-8" standalone="yes"?><BlockList>{listed}</BlockList>'
        headers = {"Content-Type": "application/xml", "x-ms-blob-content-type": mime_type}
        with_retries(partial(self._put, url, listing.encode(), headers, comp="blocklist"))
        return file.tell(), digest.hexdigest()

    def _put(self, url: str, content: bytes, headers: dict[str, str], **query: str) -> None:
        # Added as text, since the signature covers the query as it was given.
        url += ("&" if "?" in url else "?") + urlencode(query)
        with self.open("PUT blob", "PUT", url, content=content, headers=headers | _VERSION):
            pass

    def download(self, url: str, file: IO[bytes]) -> None:
        """One try: a signed URL lasts only a minute, so a retry must ask for a new one."""
        file.seek(0)
        file.truncate()
        with self.open("GET blob", "GET", url, headers={"Accept-Encoding": "identity"}) as response:
            for chunk in response.iter_raw():
                file.write(chunk)
                if file.tell() > MOST_BYTES:
                    raise GitHubError(f"an artifact is above the limit of {MOST_BYTES // limits.MIB:,} MiB")


def _message_in(response: httpx.Response) -> str:
    try:
        response.read()
        return str(response.json()["msg"])
    except (ValueError, LookupError, TypeError):
        return ""
