"""How a call to GitHub fails, and for how long it is tried again."""

import itertools
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from evalgate.base.errors import Inconclusive
from evalgate.base.text import clip
from evalgate.net.failures import backoff_s

TIMEOUT_S = 15
MOST_TRIES = 5
PATIENCE_S = 150  # for one call, waits included: enough for two of a rate limit's minutes

_T = TypeVar("_T")


class GitHubError(Inconclusive):
    """`missing` is the permission that the token lacks, if that was the cause."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        transient: bool = False,
        wait_s: float | None = None,
        missing: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.transient = transient
        self.wait_s = wait_s
        self.missing = missing


def unanswered(call: str, error: Exception) -> GitHubError:
    # Only the error's kind, since its text can hold a signed URL.
    return GitHubError(f"GitHub gave no usable answer to `{call}` ({type(error).__name__}). Try again", transient=True)


def rejected(call: str, status: int, headers: Mapping[str, str], message: str, needs: str | None = None) -> GitHubError:
    """`headers` has its names in lower case."""
    found = f"HTTP {status}: {clip(message, 200)}" if message else f"HTTP {status}"
    wait_s = _asked_wait_s(headers)
    if status == 429 or (status == 403 and ("rate limit" in message.lower() or "retry-after" in headers)):
        text = f"GitHub's rate limit stopped `{call}` ({found}). Try again later"
        return GitHubError(text, status=status, transient=True, wait_s=60 if wait_s is None else wait_s)
    if status >= 500 or status == 408:
        return GitHubError(f"GitHub failed `{call}` ({found}). Try again", status=status, transient=True, wait_s=wait_s)
    if status in (401, 403) and needs:
        advice = "Check `github-token`" if status == 401 else f"Add `{needs}` to the job's `permissions:`"
        missing = needs if status == 403 else None
        return GitHubError(f"GitHub refused `{call}` ({found}). {advice}", status=status, missing=missing)
    return GitHubError(f"GitHub refused `{call}` ({found})", status=status)


def _asked_wait_s(headers: Mapping[str, str]) -> float | None:
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(0, int(headers["x-ratelimit-reset"]) + 1 - time.time())
    return None


def with_retries(call: Callable[[], _T]) -> _T:
    """Only for a call that is harmless to repeat: one that failed may still have taken effect."""
    give_up_at = time.monotonic() + PATIENCE_S
    tries = itertools.count(1)
    while True:
        try:
            return call()
        except GitHubError as error:
            failures = next(tries)
            wait_s = backoff_s(failures) if error.wait_s is None else error.wait_s
            if not error.transient or failures == MOST_TRIES or time.monotonic() + wait_s > give_up_at:
                raise
            time.sleep(wait_s)
