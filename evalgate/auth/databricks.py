"""Signs in to Databricks, for a table, an app or MLflow."""

import logging
import time
from typing import Any

from evalgate.config.settings import Settings

NO_SDK = (
    "needs databricks-sdk. Install evalgate with that extra, from its folder as `pip install '.[databricks]'` "
    "or as `pip install 'evalgate-action[databricks] @ git+URL'`."
)


_NO_CREDENTIALS = (
    "there is no sign-in to Databricks. Set DATABRICKS_HOST, and either DATABRICKS_TOKEN or DATABRICKS_CLIENT_ID "
    "(with DATABRICKS_CLIENT_SECRET, or in a job with `id-token: write`)"
)


class Unreadable(Exception):
    """Says why in our own words, which hold nothing of a row."""


def cause_of(error: Exception) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    while isinstance(error, TimeoutError) and isinstance(error.__cause__, Exception):  # the SDK gave up retrying
        error = error.__cause__
    # After these marks the SDK lists its settings, or a whole reply, which may hold rows.
    words = str(error).partition(". Config: ")[0].partition("This is likely a bug")[0]
    return f"{type(error).__name__}: {' '.join(words.split()).rstrip('.')}. Check DATABRICKS_HOST and the sign-in"


def way_to_sign_in(settings: Settings, *, prefers_oauth: bool = False) -> dict[str, Any]:
    """One way, chosen here. Left to choose, the SDK would try every cloud's tools and metadata addresses."""
    names = ("host", "token", "client_id", "client_secret")
    host, token, client_id, secret = (settings.environ.get(f"DATABRICKS_{name.upper()}", "").strip() for name in names)
    for each in filter(None, (token, secret)):
        settings.console.hide(each)
    if host and token and not (prefers_oauth and client_id):
        return {"host": host, "auth_type": "pat", "token": token}
    if host and client_id and secret:
        return {"host": host, "auth_type": "oauth-m2m", "client_id": client_id, "client_secret": secret}
    if host and client_id and settings.environ.get("ACTIONS_ID_TOKEN_REQUEST_URL"):
        return {"host": host, "auth_type": "github-oidc", "client_id": client_id}
    raise Unreadable(_NO_CREDENTIALS)


def grant(settings: Settings) -> tuple[str, float | None]:
    """A token and its lifetime. An app takes no personal token, so OAuth goes first."""
    way = way_to_sign_in(settings, prefers_oauth=True)
    if way["auth_type"] == "pat":
        return way["token"], None
    try:
        from databricks.sdk.core import Config
    except ImportError:
        raise Unreadable(f"it {NO_SDK}") from None
    logging.getLogger("databricks.sdk").setLevel(logging.CRITICAL)  # it would write past the console
    token = Config(**way, http_timeout_seconds=30, retry_timeout_seconds=15).oauth_token()
    return token.access_token, token.expiry.timestamp() - time.time() if token.expiry else None
