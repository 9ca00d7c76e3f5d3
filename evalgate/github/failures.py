"""How a call to GitHub fails, and for how long it is retried."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from evalgate.base.errors import Inconclusive
from evalgate.base.retries import Retryable, RetryPolicy
from evalgate.base.text import clip

TIMEOUT_S = 15
RETRIES = 4
PATIENCE_S = 150  # for one call, waits included: enough for two of a rate limit's minutes

_T = TypeVar("_T")


class GitHubError(Inconclusive, Retryable):
    """A failed call to GitHub's API, its artifact service or its blob store."""

    def __init__(
        self,
        cause: str,
        advice: str | None = None,
        *,
        status: int | None = None,
        retryable: bool = False,
        retry_after_s: float | None = None,
        missing_permission: str | None = None,
    ) -> None:
        super().__init__(cause, advice)
        self.status = status
        self.retryable = retryable
        self.retry_after_s = retry_after_s
        self.missing_permission = missing_permission  # the one that the token lacks, if that was the cause


def unanswered(call: str, error: Exception) -> GitHubError:
    """The error for a call that got no reply, or one that cannot be read."""
    # Only the error's kind, since its text can hold a signed URL.
    cause = f"GitHub gave no usable answer to `{call}` ({type(error).__name__})"
    return GitHubError(cause, "Try again", retryable=True)


def rejected(call: str, status: int, headers: Mapping[str, str], message: str, needs: str | None = None) -> GitHubError:
    """The error for a reply with an error status. `headers` must find names in lower case."""
    reply = f"HTTP {status}"
    if message:
        reply += f": {clip(message, 200)}"
    wait_s = _requested_wait_s(headers)

    if _is_rate_limit(status, headers, message):
        if wait_s is None:
            wait_s = 60
        cause = f"GitHub's rate limit stopped `{call}` ({reply})"
        return GitHubError(cause, "Try again later", status=status, retryable=True, retry_after_s=wait_s)
    if status >= 500 or status == 408:
        cause = f"GitHub failed `{call}` ({reply})"
        return GitHubError(cause, "Try again", status=status, retryable=True, retry_after_s=wait_s)

    cause = f"GitHub refused `{call}` ({reply})"
    if status == 401 and needs:
        return GitHubError(cause, "Check `github-token`", status=status)
    if status == 403 and needs:
        return GitHubError(cause, f"Add `{needs}` to the job's `permissions:`", status=status, missing_permission=needs)
    return GitHubError(cause, status=status)


def _is_rate_limit(status: int, headers: Mapping[str, str], message: str) -> bool:
    if status == 403:
        return "rate limit" in message.lower() or "retry-after" in headers
    return status == 429


def _requested_wait_s(headers: Mapping[str, str]) -> float | None:
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(0, int(headers["x-ratelimit-reset"]) + 1 - time.time())
    return None


def with_retries(call: Callable[[], _T]) -> _T:
    """Only for a call that is harmless to repeat: one that failed may still have taken effect."""
    return RetryPolicy(RETRIES, deadline=time.monotonic() + PATIENCE_S).call_blocking(call)
