"""Moves an artifact's bytes to and from signed URLs. No token goes with them."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any

import httpx2

from evalgate.base import limits
from evalgate.github.failures import RETRIES, GitHubError, rejected, unanswered
from evalgate.net.failures import BAD_SETTINGS, unusable_setting

BLOCK_BYTES = 8 * limits.MIB
MOST_BYTES = 4096 * limits.MIB  # of an artifact that is downloaded, and of each file in it
_TIMEOUT_S = 30
_UPLOAD = "PUT blob"


class Blobs:
    @cached_property
    def _client(self) -> httpx2.Client:
        try:
            return httpx2.Client(timeout=_TIMEOUT_S)
        except BAD_SETTINGS as error:
            raise GitHubError(unusable_setting(error)) from None

    @contextmanager
    def open(self, call: str, method: str, url: str, **options: Any) -> Iterator[httpx2.Response]:
        """Makes one attempt at a request, and yields its successful reply unread."""
        try:
            with self._client.stream(method, url, **options) as response:
                if not response.is_success:
                    raise rejected(call, response.status_code, response.headers, _message_in(response))
                yield response
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise unanswered(call, error) from None

    def upload(self, url: str, file: IO[bytes], mime_type: str) -> tuple[int, str]:
        """Returns the size and SHA-256 of what was sent."""
        file.seek(0)
        digest = hashlib.sha256()
        while block := file.read(BLOCK_BYTES):
            digest.update(block)
        size = file.tell()

        file.seek(0)
        _upload_blob(url, file, size, mime_type)
        return size, digest.hexdigest()

    def download(self, url: str, file: IO[bytes]) -> None:
        """Makes one attempt: a signed URL lasts only a minute, so a retry must ask for a new one."""
        file.seek(0)
        file.truncate()
        with self.open("GET blob", "GET", url, headers={"Accept-Encoding": "identity"}) as response:
            for chunk in response.iter_raw():
                file.write(chunk)
                if file.tell() > MOST_BYTES:
                    raise GitHubError(f"an artifact is above the limit of {MOST_BYTES // limits.MIB:,} MiB")


def _upload_blob(signed_url: str, file: IO[bytes], size: int, mime_type: str) -> None:
    """Azure's client sends the blocks and retries them. It stays on this thread, where a signal can interrupt it."""
    from azure.core.credentials import AzureSasCredential
    from azure.core.exceptions import AzureError, HttpResponseError
    from azure.storage.blob import BlobClient, ContentSettings, LinearRetry

    for library in ("azure", "urllib3"):  # they would write past the console, and urllib3 logs whole URLs
        logging.getLogger(library).setLevel(logging.CRITICAL)

    url, _, signature = signed_url.partition("?")
    retry_policy = LinearRetry(
        backoff=1,  # the default of 15 s is more than a cancelled job has left
        random_jitter_range=1,
        retry_total=RETRIES,
        retry_connect=RETRIES,
        retry_read=RETRIES,
        retry_status=RETRIES,
    )
    try:
        with BlobClient.from_blob_url(
            url,
            AzureSasCredential(signature),  # sent as it was given, whereas a URL's query would be rebuilt
            max_block_size=BLOCK_BYTES,
            max_single_put_size=0,  # always in blocks, as GitHub's own client sends them
            connection_timeout=_TIMEOUT_S,
            read_timeout=_TIMEOUT_S,
            retry_policy=retry_policy,
            permit_redirects=False,
        ) as blob:
            blob.upload_blob(file, length=size, overwrite=True, content_settings=ContentSettings(mime_type))
    except HttpResponseError as error:
        if error.status_code is None:
            raise unanswered(_UPLOAD, error) from None
        raise rejected(_UPLOAD, error.status_code, headers={}, message="") from None  # Azure's text can quote the URL
    except (AzureError, OSError, ValueError, TypeError) as error:  # TypeError: an error's body that has no message
        raise unanswered(_UPLOAD, error) from None


def _message_in(response: httpx2.Response) -> str:
    try:
        response.read()
        return str(response.json()["msg"])
    except (ValueError, LookupError, TypeError):
        return ""
