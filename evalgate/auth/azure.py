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

import httpx
from azure.core.credentials import AccessToken
from azure.core.exceptions import AzureError
from azure.identity import (
    AzureCliCredential,
    ClientAssertionCredential,
    ClientSecretCredential,
    ManagedIdentityCredential,
)

from evalgate.base.errors import Inconclusive
from evalgate.base.text import shortened
from evalgate.config.settings import Settings
from evalgate.net.failures import backoff_s

FOUNDRY_SCOPE = "https://ai.azure.com/.default"
AUDIENCE = "api://AzureADTokenExchange"
RENEWED_EARLY_S = 300
_USABLE_S = 30
_SUBJECT_MISMATCH = ("AADSTS700213", "AADSTS70021:", "AADSTS70025:")
_PERMISSION = "Give the job `permissions: id-token: write`. A pull request from a fork never gets it"
_PATIENCE: dict[str, Any] = {"connection_timeout": 15, "read_timeout": 30, "retry_total": 3}
_Credential = AzureCliCredential | ClientAssertionCredential | ClientSecretCredential | ManagedIdentityCredential


class SignInFailed(Inconclusive):
    def __init__(self, what: str, advice: str) -> None:
        super().__init__(f"could not sign in to Azure: {what}.\n{advice}")


class SignIn:
    """A credential for Azure's clients, safe to share between threads."""

    def __init__(self, settings: Settings, scope: str = FOUNDRY_SCOPE) -> None:
        self._scope = scope
        self._settings = settings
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
        """For a token that was refused before its time."""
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
            if self._token.expires_on - time.time() < _USABLE_S:  # otherwise the old one serves until the next try
                raise
        self._settings.console.hide(self._token.token)
        self._renew_at = self._token.expires_on - min(RENEWED_EARLY_S, (self._token.expires_on - time.time()) / 2)

    def _variable(self, name: str) -> str:
        return self._settings.environ.get(name, "").strip()

    @property
    def _is_managed(self) -> bool:
        """By Azure's own switch."""
        return self._variable("AZURE_TOKEN_CREDENTIALS").lower() == "managedidentitycredential"

    def _exchange(self) -> AccessToken:
        try:
            # A new credential each time: the one cache is ours, and every assertion is fresh.
            with self._credential() as credential:
                return credential.get_token(self._scope)
        except (AzureError, ValueError) as error:
            raise self._refusal(str(error)) from None

    def _credential(self) -> _Credential:
        tenant, client, secret = map(self._variable, ("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"))
        authority = self._variable("AZURE_AUTHORITY_HOST")
        options: dict[str, Any] = _PATIENCE | ({"authority": authority} if authority else {})
        if secret:
            self._settings.console.hide(secret)
        if self._is_managed:
            return ManagedIdentityCredential(client_id=client or None, **_PATIENCE)
        assertion = self._assertion_source()
        if tenant and client and secret:
            # Discovery would ask Microsoft's own login host about any other authority.
            return ClientSecretCredential(tenant, client, secret, disable_instance_discovery=bool(authority), **options)
        if tenant and client and assertion:
            return ClientAssertionCredential(tenant, client, lambda: self._noted(assertion()), **options)
        if not (secret or self._settings.in_container):
            return AzureCliCredential(tenant_id=tenant, process_timeout=30)
        if tenant and client:
            raise SignInFailed("this job was given no OIDC token", _PERMISSION)
        unset = " and ".join(name for name, value in (("client", client), ("tenant", tenant)) if not value)
        advice = "Set the inputs `azure-client-id` and `azure-tenant-id`, or AZURE_CLIENT_ID and AZURE_TENANT_ID"
        raise SignInFailed(f"no {unset} id is set", advice)

    def _assertion_source(self) -> Callable[[], str] | None:
        if self._variable("ACTIONS_ID_TOKEN_REQUEST_URL") and self._variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN"):
            return self._from_github
        return self._from_file if self._variable("AZURE_FEDERATED_TOKEN_FILE") else None

    def _from_github(self) -> str:
        bearer = self._variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
        self._settings.console.hide(bearer)
        url = httpx.URL(self._variable("ACTIONS_ID_TOKEN_REQUEST_URL")).copy_set_param("audience", AUDIENCE)
        for failures in range(3):
            time.sleep(backoff_s(failures) if failures else 0)
            try:
                reply = httpx.get(url, headers={"Authorization": f"Bearer {bearer}"}, timeout=15)
                if reply.is_client_error:
                    raise SignInFailed(f"GitHub refused an OIDC token with HTTP {reply.status_code}", _PERMISSION)
                return str(reply.raise_for_status().json()["value"])
            except (httpx.HTTPError, ValueError, LookupError, TypeError):
                continue
        raise SignInFailed("GitHub's OIDC service gave no token", "Check GitHub's status, and run the job again")

    def _from_file(self) -> str:
        path = Path(self._variable("AZURE_FEDERATED_TOKEN_FILE"))
        try:
            return path.read_text("utf-8").strip()
        except OSError as error:
            raise SignInFailed(f"{path}: {error.strerror}", "Point AZURE_FEDERATED_TOKEN_FILE at the token") from None

    def _noted(self, assertion: str) -> str:
        self._settings.console.hide(assertion)
        with suppress(ValueError, IndexError, TypeError):  # the claims only improve a message
            self._claims = dict(json.loads(base64.urlsafe_b64decode(assertion.split(".")[1] + "==")))
        return assertion

    def _refusal(self, said: str) -> SignInFailed:
        if any(code in said for code in _SUBJECT_MISMATCH):
            subject = f"the subject `{self._claims['sub']}`" if "sub" in self._claims else "this job's subject"
            advice = f"Under the app's Certificates & secrets, add one with that subject and the audience {AUDIENCE}"
            return SignInFailed(f"no federated credential of the app matches {subject}", advice)
        if self._is_managed:
            advice = "Check that this runner has a managed identity, and that AZURE_CLIENT_ID is its id or is unset"
            return SignInFailed(shortened(said), advice)
        ways = "Check AZURE_TENANT_ID, AZURE_CLIENT_ID and the secret or federated credential"
        return SignInFailed(shortened(said.partition("Trace ID")[0]), f"{ways}; on a laptop, run `az login`")
