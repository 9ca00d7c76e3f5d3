"""How long to wait before trying again."""

import random
import time
from email.utils import parsedate_to_datetime

import httpx


def retry_after(response: httpx.Response) -> float | None:
    value = response.headers.get("retry-after", "").strip()
    try:
        seconds = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return None
    return max(0.0, seconds)


def backoff_s(failures: int) -> float:
    """Full jitter: anywhere from nothing up to a bound that doubles."""
    return random.uniform(0, min(8.0, 0.25 * 2 ** min(failures, 10)))
