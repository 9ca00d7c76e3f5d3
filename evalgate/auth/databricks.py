"""Signs in to Databricks, for a table, an app or MLflow."""

import logging
import time
from typing import Any

from evalgate.config.runtime import Machine

NO_SDK = (
    "needs databricks-sdk. Install evalgate with that extra, from its folder as `pip install '.[databricks]'` "
    "or as `pip install 'evalgate-action[databricks] @ git+URL'`."
)
_NO_CREDENTIALS = (
    "there is no sign-in to Databricks. Set DATABRICKS_HOST, and either DATABRICKS_TOKEN or DATABRICKS_CLIENT_ID "
    "(with DATABRICKS_CLIENT_SECRET, or in a job with `id-token: write`)"
)


class Unreadable(Exception):
    """A failure whose message is our own, and so holds nothing of a row."""


def cause_of(error: Exception) -> str:
    """Why a call to Databricks failed, without the SDK's settings or a reply's rows."""
    if isinstance(error, Unreadable):
        return str(error)
    while isinstance(error, TimeoutError) and isinstance(error.__cause__, Exception):  # the SDK gave up retrying
        error = error.__cause__
    # After these marks the SDK lists its settings, or a whole reply, which may hold rows.
    sdk_message = str(error).partition(". Config: ")[0].partition("This is likely a bug")[0]
    one_line = " ".join(sdk_message.split()).rstrip(".")
    return f"{type(error).__name__}: {one_line}. Check DATABRICKS_HOST and the sign-in"


def sign_in_settings(machine: Machine, *, prefers_oauth: bool = False) -> dict[str, Any]:
    """The SDK's settings for one way. Left to choose, it would try every cloud's tools and metadata addresses."""
    host = machine.environ.get("DATABRICKS_HOST", "").strip()
    token = machine.environ.get("DATABRICKS_TOKEN", "").strip()
    client_id = machine.environ.get("DATABRICKS_CLIENT_ID", "").strip()
    secret = machine.environ.get("DATABRICKS_CLIENT_SECRET", "").strip()
    if token:
        machine.console.hide(token)
    if secret:
        machine.console.hide(secret)
    if host and token and not (prefers_oauth and client_id):
        return {"host": host, "auth_type": "pat", "token": token}
    if host and client_id and secret:
        return {"host": host, "auth_type": "oauth-m2m", "client_id": client_id, "client_secret": secret}
    if host and client_id and machine.environ.get("ACTIONS_ID_TOKEN_REQUEST_URL"):
        return {"host": host, "auth_type": "github-oidc", "client_id": client_id}
    raise Unreadable(_NO_CREDENTIALS)


def grant(machine: Machine) -> tuple[str, float | None]:
    """A token and its lifetime. An app takes no personal token, so OAuth goes first."""
    way = sign_in_settings(machine, prefers_oauth=True)
    if way["auth_type"] == "pat":
        return way["token"], None
    try:
        from databricks.sdk.core import Config
    except ImportError:
        raise Unreadable(f"it {NO_SDK}") from None
    logging.getLogger("databricks.sdk").setLevel(logging.CRITICAL)  # it would write past the console
    token = Config(**way, http_timeout_seconds=30, retry_timeout_seconds=15).oauth_token()
    if not token.expiry:
        return token.access_token, None
    return token.access_token, token.expiry.timestamp() - time.time()
