"""A stateful Foundry project, with its token service and its storage, on loopback TLS.

It starts with the prompt agent `support` in versions 1 to 3, which echoes, and evaluators that give their best score.
Output items are shuffled and paged.
"""

import base64
import itertools
import json
import random
import re
import ssl
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import parse_qsl

import jsonschema
import trustme

from tests.fakes.agent import completion
from tests.fakes.foundry_items import WEATHER, Answer, criterion_mistake, evaluator_name, inputs_of, results_of
from tests.fakes.server import Response, Server

TENANT, CLIENT, SECRET = "the-tenant", "the-client", "the-client-secret"
SIGNATURE = "c2lnbmVkLWZvci11cGxvYWQ"
SUBJECT = "repo:acme/shop:pull_request"
CLOCK_SKEW_S = 300
PROJECT = "/api/projects/shop"
_ENDED = ("completed", "failed", "canceled")
_ROUTES = [
    ("GET", r"agents/([^/]+)(?:/versions/([^/]+))?", "_get_agent"),
    ("GET", r"evaluators/([^/]+)/versions/([^/]+)", "_get_evaluator"),
    ("GET", r"datasets/([^/]+)/versions/([^/]+)", "_get_dataset"),
    ("POST", r"datasets/([^/]+)/versions/([^/]+)/startPendingUpload", "_start_upload"),
    ("PATCH", r"datasets/([^/]+)/versions/([^/]+)", "_register_dataset"),
    ("POST", r"agents/([^/]+)/endpoint/protocols/openai/responses", "_respond"),
    ("POST", r"agents/([^/]+)/endpoint/sessions", "_create_session"),
    ("DELETE", r"agents/[^/]+/endpoint/sessions/([^/]+)", "_delete_session"),
    ("POST", r"openai/v1/responses", "_respond"),
    ("POST", r"openai/v1/chat/completions", "_judge"),
    ("POST", r"openai/v1/evals", "_create_eval"),
    ("POST", r"openai/v1/evals/(\w+)/runs", "_create_run"),
    ("GET", r"openai/v1/evals/(\w+)/runs", "_list_runs"),
    ("GET", r"openai/v1/evals/\w+/runs/(\w+)", "_get_run"),
    ("POST", r"openai/v1/evals/\w+/runs/(\w+)/cancel", "_cancel_run"),
    ("GET", r"openai/v1/evals/\w+/runs/(\w+)/output_items", "_list_items"),
]


@cache
def _authority():
    """Making keys is slow, so all tests share one."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return authority, context


def refusal(status, code, message="", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response({"error": {"code": code, "message": message}}, status, headers)


def jwt(**claims):
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.signature"


@dataclass
class EvalRun:
    id: str
    eval: dict
    request: dict
    rows: list
    items: list = field(default_factory=list)
    status: str = "queued"
    error: dict = field(default_factory=lambda: {"code": None, "message": None})

    @property
    def criteria(self):
        return {each["name"]: each for each in self.eval["testing_criteria"]}

    @property
    def source(self):
        return self.request["data_source"]

    @property
    def url(self):
        return f"https://ai.azure.com/evaluations/{self.eval['id']}/run/{self.id}"


class Foundry:
    """Use it in a `with`. A test replaces any of these:

    reply(message, target)      the text or Answer; `target` is such as "support:3", or a model's name
    score(evaluator, inputs)    see `results_of`
    evaluate(criteria, rows)    each row's results, in place of `score`; a row is a pair of item and sample
    host(version, request)      the Response of a hosted agent's container, in place of `reply`
    reshape(item)               the output item as it is served, or None to lose it
    advance(run)                called for each poll of a run that has not ended
    trouble(request, answer)    `answer()` makes the call take effect
    """

    def __init__(self, folder):
        self.certificate = folder / "foundry-ca.pem"
        self.agents = {"support": {version: {"kind": "prompt", "tools": [WEATHER]} for version in "123"}}
        self.customs, self.datasets, self.blobs, self.evals, self.responses = {}, {}, {}, {}, {}
        self.runs, self.exchanges, self.scored, self.id_tokens = [], [], [], []
        self.tokens = {}  # -> when it expires
        self.scope = "https://ai.azure.com/.default"
        self.token_lifetime_s = 3600
        self.subject = SUBJECT  # of the app's federated credential; None takes any
        self.page_rows = 100
        self.reply = lambda message, target: message
        self.score = lambda evaluator, inputs: None
        self.evaluate, self.host = self._scripted_results, None
        self.sessions = {}  # those that are open -> their version
        self.reshape = lambda item: item
        self.advance = lambda run: setattr(run, "status", "completed")
        self.trouble = lambda request, answer: answer()
        self.container = lambda name, version: f"{self.storage.url}/account/{name}-{version}?sv=1&sig={SIGNATURE}"
        self.read_blob = self.blobs.__getitem__
        self._ids = itertools.count(1)
        self._lock = threading.RLock()

    def __enter__(self):
        authority, tls = _authority()
        authority.cert_pem.write_to_path(self.certificate)
        self._servers = ExitStack()
        self.server, self.login, self.storage = (
            self._servers.enter_context(Server(self._troubled(answer), tls=tls))
            for answer in (self._answer, self._answer_login, self._answer_storage)
        )
        self.endpoint = self.server.url + PROJECT
        return self

    def __exit__(self, *_):
        self._servers.close()

    @property
    def reachable(self):
        """The variables that lead a process here, with no credential."""
        return {
            **dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), str(self.certificate)),
            "AZURE_AUTHORITY_HOST": self.login.url,
            "AZURE_AI_FOUNDRY_PROJECT_ENDPOINT": self.endpoint,
            "AZURE_OPENAI_DEPLOYMENT": "grader",
        }

    @property
    def env(self):
        """As in a job with `id-token: write`."""
        oidc = {"ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.login.url}/oidc?api-version=2.0"}
        identity = {"AZURE_TENANT_ID": TENANT, "AZURE_CLIENT_ID": CLIENT}
        return self.reachable | identity | oidc | {"ACTIONS_ID_TOKEN_REQUEST_TOKEN": "the-request-token"}

    def calls(self, method, ending):
        return [each for each in self.server.requests if each.method == method and each.path.endswith(ending)]

    def fail(self, method, ending, response, times=None):
        """Answer matching requests with `response`, or with `response(answer)`, always or the first few times."""
        earlier, left = self.trouble, itertools.repeat(True) if times is None else iter([True] * times)

        def trouble(request, answer):
            if request.method == method and re.search(f"{ending}$", request.path) and next(left, False):
                return response(answer) if callable(response) else response
            return earlier(request, answer)

        self.trouble = trouble

    def issue_token(self):
        token = f"entra-token-{next(self._ids):06}"
        self.tokens[token] = time.time() + self.token_lifetime_s + CLOCK_SKEW_S
        return token

    def _troubled(self, answer):
        def locked(request):
            with self._lock:
                return answer(request)

        return lambda request: self.trouble(request, lambda: locked(request))

    def _answer_login(self, request):
        base = f"{self.login.url}/{TENANT}"
        if request.path == "/oidc":
            assert (request.query["api-version"], request.headers["Authorization"]) == (
                "2.0",
                "Bearer the-request-token",
            )
            self.id_tokens.append(jwt(sub=SUBJECT, aud=request.query["audience"], jti=next(self._ids)))
            return Response({"value": self.id_tokens[-1]})
        if request.path == f"/{TENANT}/v2.0/.well-known/openid-configuration":
            ends = {f"{name}_endpoint": f"{base}/oauth2/v2.0/{name}" for name in ("token", "authorization")}
            return Response(ends | {"issuer": f"{base}/v2.0"})
        assert request.path == f"/{TENANT}/oauth2/v2.0/token"
        form = dict(parse_qsl(request.body.decode()))
        assert (form["client_id"], form["scope"]) == (CLIENT, self.scope)
        cause = self._sign_in_mistake(form)
        self.exchanges.append(form)
        if cause:
            return Response({"error": "invalid_client", "error_description": f"{cause} Trace ID: 403-404"}, 401)
        return Response(
            {"access_token": self.issue_token(), "expires_in": self.token_lifetime_s, "token_type": "Bearer"}
        )

    def _sign_in_mistake(self, form):
        if "client_secret" in form:
            return None if form["client_secret"] == SECRET else "AADSTS7000215: Invalid client secret provided."
        assertion = form["client_assertion"]
        claims = json.loads(base64.urlsafe_b64decode(assertion.split(".")[1] + "=="))
        if "jti" in claims and any(each.get("client_assertion") == assertion for each in self.exchanges):
            return "AADSTS700024: Client assertion is not within its valid time range."
        if claims["aud"] != "api://AzureADTokenExchange" or self.subject not in (None, claims.get("sub")):
            return "AADSTS700213: No matching federated identity record found for presented assertion subject."
        return None

    def _answer_storage(self, request):
        assert (request.method, request.query["sig"], request.headers["Authorization"]) == ("PUT", SIGNATURE, None)
        if (url := self.storage.url + request.path) in self.blobs:
            return Response(status=409, headers={"x-ms-error-code": "BlobAlreadyExists"})
        self.blobs[url] = request.body
        return Response(status=201)

    def _answer(self, request):
        if self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "), 0) < time.time():
            return refusal(401, "Unauthorized", "The token is missing or has expired.")
        path = request.path.removeprefix(f"{PROJECT}/")
        if request.query.get("api-version") != (None if path.startswith("openai/v1") else "v1"):
            return refusal(400, "BadRequest", "API version not supported")
        for method, pattern, name in _ROUTES:
            if method == request.method and (match := re.fullmatch(pattern, path)):
                return getattr(self, name)(request, *match.groups())
        return refusal(403, "PermissionDenied", "This identity may run evals, and change nothing else.")

    def _get_agent(self, _, name, version):
        versions = self.agents.get(name, {})
        if (found := version or max(versions, default=None)) not in versions:
            return refusal(404, "not_found", f"Agent {name} with version {version} not found")
        entry = {"object": "agent.version", "name": name, "version": found, "definition": versions[found]}
        return Response(entry if version else {"object": "agent", "name": name, "versions": {"latest": entry}})

    def _get_evaluator(self, _, name, version):
        if name not in self.customs:
            return refusal(404, "NotFound", "No such evaluator")
        definition = dict(self.customs[name])
        levels = {"supported_evaluation_levels": definition.pop("levels")} if "levels" in definition else {}
        return Response({"name": name, "version": "1", "definition": definition, **levels})

    def _create_session(self, request, name):
        indicator = request.json["version_indicator"]
        if indicator["type"] != "version_ref" or indicator["agent_version"] not in self.agents[name]:
            return refusal(400, "invalid_payload", "No such version")
        self.sessions[identity := f"session_{next(self._ids)}"] = indicator["agent_version"]
        return Response({"agent_session_id": identity, "version_indicator": indicator, "status": "active"}, 201)

    def _delete_session(self, _, identity):
        del self.sessions[identity]
        return Response(status=204)

    def _get_dataset(self, _, name, version):
        entry = self.datasets.get((name, version))
        return Response(entry) if entry else refusal(404, "NotFound", "No such dataset")

    def _start_upload(self, request, name, version):
        assert request.json == {"pendingUploadType": "BlobReference"}
        return Response({"blobReference": {"credential": {"type": "SAS", "sasUri": self.container(name, version)}}})

    def _register_dataset(self, request, name, version):
        if (name, version) in self.datasets:
            return refusal(409, "Conflict", "This version exists")
        assert request.json["dataUri"].endswith(".jsonl")
        identity = f"azureai://accounts/a/projects/shop/data/{name}/versions/{version}"
        self.datasets[name, version] = request.json | {"id": identity, "name": name, "version": version}
        return Response(self.datasets[name, version], 201)

    def _answer_of(self, message, target):
        answer = self.reply(message, target)
        return answer if isinstance(answer, Answer) else Answer(answer)

    def _respond(self, request, hosted=None):
        body, agent = request.json, request.json.get("agent_reference")
        echo = {"agent_reference": agent}
        if hosted:  # its endpoint routes to the latest version, whatever the request names
            version = self.sessions.get(body.get("agent_session_id"), max(self.agents[hosted]))
            agent = {"name": hosted, "version": version}
            if self.host:
                return self.host(version, request)
        if agent:
            definition = self.agents.get(agent["name"], {}).get(agent["version"])
            if definition is None:
                return refusal(404, "not_found", "Agent not found")
            if (definition["kind"] == "hosted") != bool(hosted) or body.keys() & {"model", "instructions"}:
                return refusal(400, "invalid_payload", "Not allowed for this agent")
        last = body["input"][-1]
        if last["type"] == "function_call_output":
            answer = Answer(self.responses[body["previous_response_id"]].text)
        else:
            answer = self._answer_of(last["content"], f"{agent['name']}:{agent['version']}" if agent else body["model"])
        self.responses[identity := f"resp_{next(self._ids)}"] = answer
        calls = [
            {"type": "function_call", "call_id": each["tool_call_id"], "name": each["name"]}
            | {"arguments": json.dumps(each["arguments"])}
            for each in answer.tool_calls
        ]
        message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer.text}]}
        usage = {"input_tokens": 10, "output_tokens": 5}
        return Response({"id": identity, "output": [*answer.items, *(calls or [message])], "usage": usage, **echo})

    def _judge(self, request):
        function = request.json["tools"][0]["function"]
        choices = next(each["enum"] for each in function["parameters"]["properties"].values() if "enum" in each)
        return completion(None, tools=[(function["name"], {"reason": "it does", "choice": choices[0]})])

    def _create_eval(self, request):
        body = request.json
        if not body["testing_criteria"]:
            return refusal(400, "UserError", "testing_criteria is empty")
        columns = set(body["data_source_config"]["item_schema"]["properties"])
        for criterion in body["testing_criteria"]:
            if mistake := criterion_mistake(criterion, columns, self.customs):
                return refusal(400, "UserError", mistake)
        identity = f"eval_{next(self._ids)}"
        self.evals[identity] = body | {"id": identity}
        return Response(self.evals[identity], 201)

    def _rows(self, source):
        if source["type"] == "file_content":
            return [each["item"] for each in source["content"]]
        dataset = next(each for each in self.datasets.values() if each["id"] == source["id"])
        return [json.loads(line) for line in self.read_blob(dataset["dataUri"]).splitlines()]

    def _create_run(self, request, eval_id):
        body = request.json
        run = EvalRun(
            f"evalrun_{next(self._ids)}", self.evals[eval_id], body, self._rows(body["data_source"]["source"])
        )
        metadata, schema = body.get("metadata", {}), run.eval["data_source_config"]["item_schema"]
        assert len(metadata) <= 16
        assert all(len(key) <= 64 and len(value) <= 512 for key, value in metadata.items())
        assert len(run.rows) <= 100_000
        valid = jsonschema.Draft202012Validator(schema).is_valid
        if not all(valid(row) and len(json.dumps(row)) <= 2 * 1024 * 1024 for row in run.rows):
            return refusal(400, "UserError", "A row does not fit the item schema, or is too large")
        target = run.source.get("target", {})
        if "name" in target and target["version"] not in self.agents.get(target["name"], ()):
            inner = json.dumps({"Code": "ResourceNotFound", "Message": f"The agent {target['name']} was not found."})
            return refusal(400, "UserError", f"Evaluation failed validation: {inner}")
        answered = [self._item(run, position, row) for position, row in enumerate(run.rows)]
        rows = [(row, sample) for row, (_, sample) in zip(run.rows, answered, strict=True)]
        results = self.evaluate(run.eval["testing_criteria"], rows)
        items = [self.reshape(item | {"results": each}) for (item, _), each in zip(answered, results, strict=True)]
        run.items = random.Random(1).sample(kept := list(filter(None, items)), len(kept))
        self.runs.append(run)
        return Response(self._described(run), 201)

    def _item(self, run, position, row):
        echo, sample, target = dict(row), {}, run.source.get("target")
        item = {
            "id": str(position + 1),
            "status": "completed",
            "datasource_item_id": position,
            "sample": {"error": None},
        }
        if target:
            messages = run.source["input_messages"]
            template = messages["template"][-1]["content"]["text"] if "template" in messages else max(messages.values())
            whom = target.get("model") or f"{target['name']}:{target['version']}"
            answer = self._answer_of(row[template.removeprefix("{{item.").removesuffix("}}")], whom)
            sample = {"output_text": answer.text}
            if "name" in target:
                sample |= {"output_items": answer.trace, "tool_calls": answer.tool_calls, "tool_definitions": [WEATHER]}
                echo |= {"agent_name": target["name"], "agent_version": target["version"]}
            echo |= {f"sample.{key}": sample[key] for key in ("output_text", "output_items") if key in sample}
            if answer.crashed:
                item["sample"]["error"] = {"code": "TARGET_INVOCATION_FAILED", "message": "The container exited."}
        return item | {"datasource_item": echo}, sample

    def _scripted_results(self, criteria, rows):
        def scored(criterion, row, sample):
            self.scored.append((evaluator_name(criterion), inputs_of(criterion, row, sample)))
            return results_of(criterion, self.score(*self.scored[-1]))

        return [[result for criterion in criteria for result in scored(criterion, *row)] for row in rows]

    def _run(self, run_id):
        return next(each for each in self.runs if each.id == run_id)

    def _described(self, run):
        # These counts always flatter, as the service's can.
        counts = {"total": len(run.rows), "passed": len(run.rows), "failed": 0}
        link = None if run.status == "queued" else run.url
        return {"id": run.id, "status": run.status, "report_url": link, "error": run.error, "result_counts": counts}

    def _list_runs(self, _, eval_id):
        return Response({"data": [self._described(run) for run in self.runs if run.eval["id"] == eval_id]})

    def _get_run(self, _, run_id):
        if (run := self._run(run_id)).status not in _ENDED:
            self.advance(run)
        return Response(self._described(run))

    def _cancel_run(self, _, run_id):
        if (run := self._run(run_id)).status not in _ENDED:
            run.status = "canceled"
        return Response(self._described(run))

    def _list_items(self, request, run_id):
        run, limit = self._run(run_id), int(request.query.get("limit", 20))
        if limit > 100:
            return refusal(400, "UserError", "limit is above 100")
        items = run.items if run.status == "completed" else []
        start = [each["id"] for each in items].index(request.query["after"]) + 1 if "after" in request.query else 0
        end = start + min(limit, self.page_rows)
        return Response({"data": items[start:end], "has_more": end < len(items)})
