"""The ways to get a token. Each raises AttemptFailed, and loads its library only when it is used."""

import base64
import time
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import quote_plus

from evalgate.auth import databricks
from evalgate.auth.config import OAUTH_OPTIONS, AuthConfig
from evalgate.base.errors import NEEDS_HOST_ACTION, AttemptFailed, RunError
from evalgate.base.json_values import parse_json
from evalgate.base.text import clip
from evalgate.base.threads import in_thread
from evalgate.base.time_limits import TimeLimit
from evalgate.config.runtime import Runtime
from evalgate.net.client import HttpClient
from evalgate.net.failures import HttpFailure
from evalgate.net.messages import FORMS, Request

Grant = tuple[str, float | None]  # a token, and its lifetime in seconds if that is told
_PATIENCE_S = 60


def refusal(cause: str) -> AttemptFailed:
    """The failure for a sign-in that is refused. Like a login wall it stops the run: no case would fare better."""
    return AttemptFailed("protected", f"gets no token from `auth`: {cause}")


async def fetch_grant(auth: AuthConfig, runtime: Runtime) -> Grant:
    """Gets a token in the one way that `auth` gives."""
    if auth.token_url:
        return await _from_oauth(auth, runtime)
    if auth.command:
        return await _from_command(auth, runtime)
    if auth.azure:
        return await _from_azure(auth, runtime)
    return await _from_databricks(runtime)


async def _from_oauth(auth: AuthConfig, runtime: Runtime) -> Grant:
    """A server takes the client's secret in the header or in the form, and says so only by refusing the other."""
    form = {"grant_type": "client_credentials"} | auth.model_dump(include=OAUTH_OPTIONS, exclude_none=True)
    pair = f"{quote_plus(auth.client_id or '')}:{quote_plus(auth.client_secret or '')}"
    basic = {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    in_form = form | {"client_id": auth.client_id, "client_secret": auth.client_secret}
    headers = {"Content-Type": FORMS[0], "Accept": "application/json"}
    async with aclosing(HttpClient(auth.token_url or "", headers)) as client, TimeLimit(_PATIENCE_S) as limit:
        for request in (Request(form, headers=basic, typed=True), Request(in_form, typed=True)):
            try:
                async with client.exchange(request, limit) as reply:
                    return _grant_in(await reply.text()) or ("", None)
            except AttemptFailed as failure:
                if failure.fault.retryable:
                    raise AttemptFailed("connection", f"`auth.token_url`: {failure}", retryable=True) from None
                cause = f"`token_url` answered {failure}"
                if isinstance(failure, HttpFailure):
                    body = runtime.machine.console.redactor.text(failure.body)
                    cause += f" {clip(body, 200)}"
    raise refusal(cause.strip())


async def _from_command(auth: AuthConfig, runtime: Runtime) -> Grant:
    async with aclosing(runtime.children(quiet=True)) as children, TimeLimit(_PATIENCE_S):
        child = await children.run(auth.command or "")
    if child.code:
        if not runtime.private:  # not in the comment, since it may hold a token that we never saw
            runtime.machine.console.say("\n".join(child.last_lines))
        advice = NEEDS_HOST_ACTION if runtime.machine.in_container else "Run it by hand"
        raise refusal(f"`command` {child.ending}. {advice}")
    printed = child.output.decode(errors="replace").strip()
    return _grant_in(printed) or (printed.removeprefix("Bearer "), None)


def _grant_in(text: str) -> Grant | None:
    """None unless the text is JSON that holds a token."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        reply: Any = parse_json(text)
        token = str(reply.get("accessToken") or reply["access_token"])
        lifetime_s = float(reply.get("expires_in") or 0)
        return token, lifetime_s or None
    return None


async def _from_azure(auth: AuthConfig, runtime: Runtime) -> Grant:
    def sign_in() -> Grant:
        from evalgate.auth.azure import SignIn

        granted = SignIn(runtime.machine, auth.azure or "").get_token()
        return granted.token, granted.expires_on - time.time()

    try:
        return await in_thread(sign_in)
    except RunError as error:
        raise refusal(" ".join(str(error).split())) from None


async def _from_databricks(runtime: Runtime) -> Grant:
    try:
        return await in_thread(lambda: databricks.grant(runtime.machine))
    except Exception as error:  # the SDK passes on whatever its HTTP client and its parsers raise
        cause = runtime.machine.console.redactor.text(databricks.cause_of(error))
        raise refusal(clip(cause, 600)) from None
