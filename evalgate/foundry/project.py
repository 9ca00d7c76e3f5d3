"""The one way to a Foundry project, through Azure's SDK. Library errors become ServiceError here.

The eval routes go through the OpenAI client's generic methods: its typed ones are deprecated, declare fields
non-null that are null in practice, and would repeat a POST that starts a paid run.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import parse_qs, quote, urlsplit

import httpx2
import openai
from azure.ai.projects import AIProjectClient
from azure.core.exceptions import AzureError, HttpResponseError, ResourceExistsError
from azure.storage.blob import ContainerClient

from evalgate.auth.azure import SignIn
from evalgate.base.console import Console
from evalgate.base.retries import RetryPolicy
from evalgate.base.threads import in_thread
from evalgate.foundry.failures import ServiceError, ServiceFailure, agent_not_found, failure_in
from evalgate.net.failures import retry_after
from evalgate.targets.protocols.foundry import AgentDefinition, AgentName

PAGE_ROWS = 100
_RETRIES_IF_THROTTLED = 5
_RETRIES_IN_OUTAGE = 3
_CONNECT_S = 15
_READ_S = 120
_T = TypeVar("_T")
Json = dict[str, Any]


class Project:
    def __init__(self, endpoint: str, sign_in: SignIn, console: Console, deadline: float, *, private: bool) -> None:
        self.private = private
        self._sign_in = sign_in
        self._console = console
        self._retry_policy = RetryPolicy(_RETRIES_IF_THROTTLED, deadline)  # other failures give up sooner
        self._timeouts: Json = {"connection_timeout": _CONNECT_S, "read_timeout": _READ_S}
        self._options: Json = {"enforce_https": endpoint.startswith("https")}  # validation allows http on loopback only
        self._azure = AIProjectClient(endpoint, sign_in, retry_total=0, **self._timeouts)
        options: Json = {"max_retries": 0, "timeout": httpx2.Timeout(_READ_S, connect=_CONNECT_S)}
        self._openai = self._azure.get_openai_client(api_key=lambda: sign_in.get_token().token, **options)

    def close(self) -> None:
        self._openai.close()
        self._azure.close()

    async def agent(self, name: AgentName) -> AgentDefinition:
        """Reads the version of the agent that is named, or else its latest."""

        def read() -> Json:
            if name.version:
                return self._azure.agents.get_version(name.name, name.version, **self._options).as_dict()
            return self._azure.agents.get(name.name, **self._options).versions.latest.as_dict()

        try:
            entry = await self._call(f"read agent `{name}`", read)
        except ServiceError as error:
            if error.failure.status == 404:
                raise agent_not_found(name, error.failure, private=self.private) from None
            raise
        definition = entry.get("definition") or {}
        protocols = definition.get("protocol_versions") or definition.get("container_protocol_versions") or ()
        hosted = definition.get("kind") == "hosted"
        headers = {}
        if hosted:
            headers = await self._feature_headers(name.name)
        return AgentDefinition(
            AgentName(name.name, name.version or entry.get("version")),
            hosted=hosted,
            headers=headers,
            protocols=frozenset(protocol.get("protocol") for protocol in protocols),
            tools=tuple(definition.get("tools") or ()),
            instructions=definition.get("instructions"),
        )

    async def _feature_headers(self, agent: str) -> dict[str, str]:
        """The preview flags that the SDK would send to a hosted agent's own endpoint."""
        with await in_thread(partial(self._azure.get_openai_client, agent_name=agent)) as client:
            return {name: str(value) for name, value in client.default_headers.items() if name.startswith("Foundry-")}

    async def evaluator(self, name: str, version: str) -> Json:
        read = partial(self._azure.evaluators.get_version, name, version, **self._options)
        return await self._call(f"read evaluator `{name}`", lambda: read().as_dict())

    async def dataset_id(self, name: str, version: str) -> str | None:
        read = partial(self._azure.datasets.get, name, version, **self._options)
        try:
            return await self._call(f"read dataset `{name}`", lambda: str(read()["id"]))
        except ServiceError as error:
            if error.failure.status != 404:
                raise
        return None

    async def upload(self, name: str, version: str, blob: str, content: bytes) -> str:
        """Returns the dataset's id. `blob` is named after the content, so one that exists is this one."""
        datasets = self._azure.datasets

        def send() -> str:
            pending = datasets.pending_upload(name, version, {"pendingUploadType": "BlobReference"}, **self._options)
            signed_url = pending["blobReference"]["credential"]["sasUri"]
            query = urlsplit(signed_url).query
            for secret in (query, *parse_qs(query).get("sig", ())):
                self._console.hide(secret)
            with ContainerClient.from_container_url(signed_url, retry_total=0, **self._timeouts) as container:
                client = container.get_blob_client(blob)
                with suppress(ResourceExistsError):  # left by an upload that died before its last step
                    client.upload_blob(content)
            entry = {"type": "uri_file", "dataUri": client.url.partition("?")[0]}
            return str(datasets.create_or_update(name, version, entry, **self._options)["id"])

        return await self._call(f"upload dataset `{name}`", send)

    async def create_eval(self, body: Json) -> str:
        return await self._call("create the eval", lambda: str(self._post(_evals_path(), body)["id"]))

    async def create_run(self, eval_id: str, body: Json) -> str:
        """Sent again only after a 401 or 429, which say that nothing was started."""
        path = _evals_path(eval_id, "runs")
        return await self._call("start the run", lambda: str(self._post(path, body)["id"]), repeatable=False)

    async def run_ids(self, eval_id: str) -> list[str]:
        path = _evals_path(eval_id, "runs")
        return await self._call("list the eval's runs", lambda: [str(run["id"]) for run in self._get(path)["data"]])

    async def run(self, eval_id: str, run_id: str) -> Json:
        return await self._call(f"read run {run_id}", partial(self._get, _evals_path(eval_id, "runs", run_id)))

    async def cancel(self, eval_id: str, run_id: str) -> None:
        await self._call(
            f"cancel run {run_id}", partial(self._post, _evals_path(eval_id, "runs", run_id, "cancel"), None)
        )

    async def items(self, eval_id: str, run_id: str, after: str | None) -> tuple[list[Json], str | None]:
        """One page, and the cursor of the next if there is one."""

        def read() -> tuple[list[Json], str | None]:
            query: Json = {"limit": PAGE_ROWS}
            if after:
                query["after"] = after
            page = self._get(_evals_path(eval_id, "runs", run_id, "output_items"), query)
            items = [dict(item) for item in page["data"]]
            if page.get("has_more"):
                return items, str(items[-1]["id"])
            return items, None

        return await self._call(f"download the results of run {run_id}", read)

    def _get(self, path: str, query: Mapping[str, Any] | None = None) -> Json:
        return _json_body(self._openai.get(path, cast_to=httpx2.Response, options={"params": query or {}}))

    def _post(self, path: str, body: Json | None) -> Json:
        content = None
        if body:
            content = json.dumps(body, default=str).encode()  # our own encoding, which any text survives
        return _json_body(self._openai.post(path, cast_to=httpx2.Response, content=content))

    async def _call(self, doing: str, work: Callable[[], _T], *, repeatable: bool = True) -> _T:
        retries = 0

        async def call_once() -> _T:
            nonlocal retries
            try:
                return await in_thread(work)
            except (openai.OpenAIError, AzureError, ValueError, LookupError, TypeError, AttributeError) as cause:
                failure = _as_failure(cause)
            if failure.status == 401:
                self._sign_in.expire()
            error = ServiceError(f"could not {doing} in Foundry", failure, private=self.private)
            error.retryable = retries < _retries_allowed(failure, repeatable=repeatable)
            retries += 1
            raise error

        return await self._retry_policy.call(call_once)


def _retries_allowed(failure: ServiceFailure, *, repeatable: bool) -> int:
    if failure.status == 401:
        return 1  # with a new token
    if failure.status == 429:
        return _RETRIES_IF_THROTTLED
    if failure.kind == "outage" and repeatable:
        return _RETRIES_IN_OUTAGE
    return 0


def _evals_path(*parts: str) -> str:
    return "/".join(["/evals", *(quote(part, safe="") for part in parts)])


def _json_body(reply: httpx2.Response) -> Json:
    return dict(json.loads(reply.content or b"{}"))  # NaN is let through, to fail only the score that holds it


def _as_failure(error: Exception) -> ServiceFailure:
    reply: Any = None
    if isinstance(error, openai.APIStatusError | HttpResponseError):
        reply = error.response
    if reply is None or reply.status_code < 300:
        if isinstance(error, openai.APIConnectionError | AzureError):
            return ServiceFailure(f"no reply came ({error.__cause__ or error})", status=0)
        return ServiceFailure("its reply is not of the expected form", status=0)

    body: Any = reply.text
    if callable(body):  # a method of Azure's replies, and a property of OpenAI's
        body = body()
    with suppress(ValueError):
        body = json.loads(body)
    if code := getattr(error, "error_code", None):  # blob storage, which answers in XML
        body = {"code": getattr(code, "value", code), "message": reply.reason}
    wait_s = retry_after(reply)
    return failure_in(body, reply.status_code, wait_s) or ServiceFailure("", (), reply.status_code, wait_s)
