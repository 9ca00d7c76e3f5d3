"""Words what went wrong with a request as an infrastructure failure."""

import errno
import ssl
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from urllib.request import getproxies

import httpx2

from evalgate.base.errors import AttemptFailed
from evalgate.base.text import joined
from evalgate.net import login_walls
from evalgate.net.messages import Reply

BAD_SETTINGS = (OSError, ValueError, httpx2.InvalidURL)  # what httpx raises for the environment's variables
_RETRYABLE_STATUS = {408, 409, 425}
STATUS_ADVICE = {
    401: "check the credentials",
    403: "check the credentials",
    404: "check `url` and `path`",
    429: "lower `concurrency` or raise the quota",
}


class HttpFailure(AttemptFailed):
    """An error status."""

    def __init__(self, response: httpx2.Response, body: str, advice: str | None = None, elapsed_s: float = 0) -> None:
        self.elapsed_s = elapsed_s
        self.status = response.status_code
        self.body = body
        self.retry_after_s = retry_after(response)
        retryable = self.status in _RETRYABLE_STATUS or (self.status >= 500 and self.status != 501)
        status = f"HTTP {self.status} {httpx2.codes.get_reason_phrase(self.status)}".strip()
        message = joined("; ", status, advice or STATUS_ADVICE.get(self.status))
        super().__init__("http_status", message, body or None, retryable=retryable)


async def status_failure(reply: Reply, advice: Mapping[int, str]) -> AttemptFailed:
    body = await reply.text()
    if wall := login_walls.login_wall(reply.response, body):
        return AttemptFailed("protected", wall)
    if destination := login_walls.redirect_of(reply.response):
        where = f"{destination.scheme}://{destination.netloc.decode()}{destination.path}"
        what_to_do = "If that is a login page, send credentials in `target.headers`; if it is the agent, use that URL"
        return AttemptFailed(
            "protected", f"redirects to {where}, and no request or header follows it there. {what_to_do}"
        )
    elapsed_s = time.perf_counter() - reply.sent_at
    return HttpFailure(reply.response, body, advice.get(reply.response.status_code), elapsed_s)


def connection_failure(error: Exception) -> AttemptFailed:
    cause: BaseException = error
    while inner := cause.__cause__ or cause.__context__:
        cause = inner.exceptions[0] if isinstance(inner, BaseExceptionGroup) else inner
        if f"[Errno {errno.ECONNREFUSED}]" in str(cause):  # for a name with several addresses, only the text tells
            return AttemptFailed("connection", "the connection was refused", retryable=True)
        if isinstance(cause, ssl.SSLCertVerificationError):
            advice = "for a private authority, set SSL_CERT_FILE"
            return AttemptFailed("connection", f"its certificate is not trusted ({cause.verify_message}); {advice}")
    if isinstance(error, httpx2.ProxyError):
        wants_password = str(error).startswith("407")
        return AttemptFailed("connection", "the proxy refused to connect", str(error), retryable=not wants_password)
    stage = "the connection broke before the reply ended"
    if isinstance(error, httpx2.ConnectError):
        stage = "could not connect"
    return AttemptFailed("connection", stage, str(error) or type(error).__name__, retryable=True)


def retry_after(response: httpx2.Response) -> float | None:
    value = response.headers.get("retry-after", "").strip()
    try:
        if value[:1].isdigit():
            return float(value)
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None


def unusable_setting(error: Exception) -> str:
    """For an HTTP client that could not be made. The error's own text may hold a proxy's password."""
    if isinstance(error, OSError):
        return "the certificates that SSL_CERT_FILE or SSL_CERT_DIR names cannot be read; correct or unset it"
    names = " or ".join(f"{scheme.upper()}_PROXY" for scheme in sorted(getproxies()))
    return f"the value of {names} cannot be used; a proxy is an http, https or socks5 URL"
