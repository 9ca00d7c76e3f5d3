"""The ways to get a token. Each raises TryFailed, and loads its library only when it is used."""

import base64
import time
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import quote_plus

from evalgate.auth import databricks
from evalgate.auth.config import AuthConfig
from evalgate.base.errors import NEEDS_HOST_ACTION, RunError, TryFailed
from evalgate.base.json_values import parse_json
from evalgate.base.text import clip
from evalgate.base.threads import in_thread
from evalgate.base.time_limit import TimeLimit
from evalgate.config.runtime import Runtime
from evalgate.net.client import HttpClient
from evalgate.net.encoding import FORMS
from evalgate.net.failures import HttpFailure
from evalgate.net.messages import Request

Grant = tuple[str, float | None]  # a token, and its lifetime in seconds if that is told
_PATIENCE_S = 60


def refusal(cause: str) -> TryFailed:
    """Like a login wall, it stops the run: no other case would fare better."""
    return TryFailed("protected", f"gets no token from `auth`: {cause}")


async def from_oauth(auth: AuthConfig, runtime: Runtime) -> Grant:
    """A server takes the client's secret in the header or in the form, and says so only by refusing the other."""
    form = {"grant_type": "client_credentials", "scope": auth.scope}
    pair = ":".join(quote_plus(each or "") for each in (auth.client_id, auth.client_secret))
    basic = {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    in_form = form | {"client_id": auth.client_id, "client_secret": auth.client_secret}
    headers = {"Content-Type": FORMS[0], "Accept": "application/json"}
    async with aclosing(HttpClient(auth.token_url or "", headers)) as client, TimeLimit(_PATIENCE_S) as limit:
        for request in (Request(form, headers=basic, typed=True), Request(in_form, typed=True)):
            try:
                async with client.exchange(request, limit) as reply:
                    return _grant_in(await reply.text()) or ("", None)
            except TryFailed as failure:
                if failure.fault.retryable:
                    raise TryFailed("connection", f"`auth.token_url`: {failure}", retryable=True) from None
                said = failure.body if isinstance(failure, HttpFailure) else ""
                cause = f"`token_url` answered {failure} {clip(runtime.settings.console.redactor.text(said), 200)}"
    raise refusal(cause.strip())


async def from_command(auth: AuthConfig, runtime: Runtime) -> Grant:
    async with aclosing(runtime.children(quiet=True)) as children, TimeLimit(_PATIENCE_S):
        child = await children.run(auth.command or "")
    if child.code:
        if not runtime.private:  # not in the comment, since it may hold a token that we never saw
            runtime.settings.console.say("\n".join(child.last_lines))
        advice = NEEDS_HOST_ACTION if runtime.settings.in_container else "Run it by hand"
        raise refusal(f"`command` {child.ending}. {advice}")
    printed = child.output.decode(errors="replace").strip()
    return _grant_in(printed) or (printed.removeprefix("Bearer "), None)


def _grant_in(text: str) -> Grant | None:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        reply: Any = parse_json(text)
        return str(reply.get("accessToken") or reply["access_token"]), float(reply.get("expires_in") or 0) or None
    return None


async def from_azure(auth: AuthConfig, runtime: Runtime) -> Grant:
    def sign_in() -> Grant:
        from evalgate.auth.azure import SignIn

        granted = SignIn(runtime.settings, auth.azure or "").get_token()
        return granted.token, granted.expires_on - time.time()

    try:
        return await in_thread(sign_in)
    except RunError as error:
        raise refusal(" ".join(str(error).split())) from None


async def from_databricks(auth: AuthConfig, runtime: Runtime) -> Grant:
    try:
        return await in_thread(lambda: databricks.grant(runtime.settings))
    except Exception as error:  # the SDK passes on whatever its HTTP client and its parsers raise
        raise refusal(clip(runtime.settings.console.redactor.text(databricks.cause_of(error)), 600)) from None


BY_KEY = {"token_url": from_oauth, "command": from_command, "azure": from_azure, "databricks": from_databricks}
