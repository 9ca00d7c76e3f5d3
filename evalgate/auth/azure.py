"""Gets tokens from Azure. The way is chosen, never probed for, so no metadata address is asked unbidden."""

import base64
import json
import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2
from azure.core.credentials import AccessToken
from azure.core.exceptions import AzureError
from azure.identity import (
    AzureCliCredential,
    ClientAssertionCredential,
    ClientSecretCredential,
    ManagedIdentityCredential,
)

from evalgate.base.errors import Inconclusive
from evalgate.base.retries import Retryable, RetryPolicy
from evalgate.base.text import shortened
from evalgate.config.runtime import Machine

FOUNDRY_SCOPE = "https://ai.azure.com/.default"
AUDIENCE = "api://AzureADTokenExchange"
RENEWED_EARLY_S = 300
_USABLE_S = 30
_OIDC_RETRY = RetryPolicy(retries=2)
_SUBJECT_MISMATCH = ("AADSTS700213", "AADSTS70021:", "AADSTS70025:")
_PERMISSION = "Give the job `permissions: id-token: write`. A pull request from a fork never gets it"
_PATIENCE: dict[str, Any] = {"connection_timeout": 15, "read_timeout": 30, "retry_total": 3}
_Credential = AzureCliCredential | ClientAssertionCredential | ClientSecretCredential | ManagedIdentityCredential


class SignInFailed(Inconclusive):
    def __init__(self, what: str, advice: str) -> None:
        super().__init__(f"could not sign in to Azure: {what}", advice)


class _OidcUnavailable(Retryable):
    """GitHub's OIDC service gave neither a token nor a refusal."""

    retryable = True


class SignIn:
    """A credential for Azure's clients, safe to share between threads."""

    def __init__(self, machine: Machine, scope: str = FOUNDRY_SCOPE) -> None:
        self._scope = scope
        self._machine = machine
        self._lock = threading.Lock()
        self._token = AccessToken("", 0)
        self._renew_at = -math.inf
        self._claims: dict[str, Any] = {}  # of the latest assertion
        logging.getLogger("azure").setLevel(logging.CRITICAL)  # its warnings would bypass the console

    @property
    def current(self) -> str | None:
        """The token, if it needs no renewing."""
        return self._token.token if time.time() < self._renew_at else None

    def expire(self) -> None:
        """Has the token renewed at its next use, since it was refused before its time."""
        self._renew_at = -math.inf

    def get_token(self, *_: str, **__: Any) -> AccessToken:
        with self._lock:
            if self.current is None:
                self._renew()
            return self._token

    def _renew(self) -> None:
        try:
            self._token = self._exchange()
        except SignInFailed:
            if self._token.expires_on - time.time() < _USABLE_S:  # otherwise the old one serves until the next attempt
                raise
        self._machine.console.hide(self._token.token)
        lifetime_s = self._token.expires_on - time.time()
        self._renew_at = self._token.expires_on - min(RENEWED_EARLY_S, lifetime_s / 2)

    def _variable(self, name: str) -> str:
        return self._machine.environ.get(name, "").strip()

    @property
    def _is_managed(self) -> bool:
        """Whether Azure's own variable asks for a managed identity."""
        return self._variable("AZURE_TOKEN_CREDENTIALS").lower() == "managedidentitycredential"

    def _exchange(self) -> AccessToken:
        try:
            # A new credential each time: the one cache is ours, and every assertion is fresh.
            with self._credential() as credential:
                return credential.get_token(self._scope)
        except (AzureError, ValueError) as error:
            raise self._refusal(str(error)) from None

    def _credential(self) -> _Credential:
        tenant = self._variable("AZURE_TENANT_ID")
        client = self._variable("AZURE_CLIENT_ID")
        secret = self._variable("AZURE_CLIENT_SECRET")
        authority = self._variable("AZURE_AUTHORITY_HOST")
        options = dict(_PATIENCE)
        if authority:
            options["authority"] = authority
        if secret:
            self._machine.console.hide(secret)
        if self._is_managed:
            return ManagedIdentityCredential(client_id=client or None, **_PATIENCE)
        assertion = self._assertion_source()
        if tenant and client and secret:
            # Discovery would ask Microsoft's own login host about any other authority.
            return ClientSecretCredential(tenant, client, secret, disable_instance_discovery=bool(authority), **options)
        if tenant and client and assertion:
            return ClientAssertionCredential(tenant, client, lambda: self._note_assertion(assertion()), **options)
        if not (secret or self._machine.in_container):
            return AzureCliCredential(tenant_id=tenant, process_timeout=30)
        if tenant and client:
            raise SignInFailed("this job was given no OIDC token", _PERMISSION)
        unset = []
        if not client:
            unset.append("client")
        if not tenant:
            unset.append("tenant")
        advice = "Set the inputs `azure-client-id` and `azure-tenant-id`, or AZURE_CLIENT_ID and AZURE_TENANT_ID"
        raise SignInFailed(f"no {' and '.join(unset)} id is set", advice)

    def _assertion_source(self) -> Callable[[], str] | None:
        if self._variable("ACTIONS_ID_TOKEN_REQUEST_URL") and self._variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN"):
            return self._from_github
        if self._variable("AZURE_FEDERATED_TOKEN_FILE"):
            return self._from_file
        return None

    def _from_github(self) -> str:
        bearer = self._variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
        self._machine.console.hide(bearer)
        url = httpx2.URL(self._variable("ACTIONS_ID_TOKEN_REQUEST_URL")).copy_set_param("audience", AUDIENCE)
        try:
            return _OIDC_RETRY.call_blocking(lambda: _ask_github(url, bearer))
        except _OidcUnavailable:
            advice = "Check GitHub's status, and run the job again"
            raise SignInFailed("GitHub's OIDC service gave no token", advice) from None

    def _from_file(self) -> str:
        path = Path(self._variable("AZURE_FEDERATED_TOKEN_FILE"))
        try:
            return path.read_text("utf-8").strip()
        except OSError as error:
            raise SignInFailed(f"{path}: {error.strerror}", "Point AZURE_FEDERATED_TOKEN_FILE at the token") from None

    def _note_assertion(self, assertion: str) -> str:
        """Hides the assertion from the log and keeps its claims. Gives it back unchanged."""
        self._machine.console.hide(assertion)
        with suppress(ValueError, IndexError, TypeError):  # the claims only improve a message
            self._claims = dict(json.loads(base64.urlsafe_b64decode(assertion.split(".")[1] + "==")))
        return assertion

    def _refusal(self, azure_message: str) -> SignInFailed:
        if any(code in azure_message for code in _SUBJECT_MISMATCH):
            subject = "this job's subject"
            if "sub" in self._claims:
                subject = f"the subject `{self._claims['sub']}`"
            advice = f"Under the app's Certificates & secrets, add one with that subject and the audience {AUDIENCE}"
            return SignInFailed(f"no federated credential of the app matches {subject}", advice)
        if self._is_managed:
            advice = "Check that this runner has a managed identity, and that AZURE_CLIENT_ID is its id or is unset"
            return SignInFailed(shortened(azure_message), advice)
        advice = (
            "Check AZURE_TENANT_ID, AZURE_CLIENT_ID and the secret or federated credential; on a laptop, run `az login`"
        )
        return SignInFailed(shortened(azure_message.partition("Trace ID")[0]), advice)


def _ask_github(url: httpx2.URL, bearer: str) -> str:
    """One request for the job's OIDC token."""
    try:
        reply = httpx2.get(url, headers={"Authorization": f"Bearer {bearer}"}, timeout=15)
        if reply.is_client_error:
            raise SignInFailed(f"GitHub refused an OIDC token with HTTP {reply.status_code}", _PERMISSION)
        return str(reply.raise_for_status().json()["value"])
    except (httpx2.HTTPError, ValueError, LookupError, TypeError):
        raise _OidcUnavailable from None
