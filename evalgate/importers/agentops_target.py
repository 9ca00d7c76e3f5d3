"""The agent of an `agentops.yaml`: a name, a model, a Foundry agent's URL or any other URL."""

import json
import re
from collections.abc import Sequence
from typing import Any

from evalgate.base.text import joined, listed
from evalgate.config.options import Options
from evalgate.datasets.rows import Row
from evalgate.importers.translation import Translation

Json = dict[str, Any]
_HTTP_KEYS = (
    *("request_field", "response_field", "response_fields", "tool_calls_field", "response_mode", "stream"),
    *("headers", "auth_header_env", "auth_header_name", "auth_value_template"),
)
KEYS = ("agent", "project_endpoint", "execution", "protocol", *_HTTP_KEYS)
_FOUNDRY_AGENT = re.compile(
    r"(?P<endpoint>https?://[^/]+/api/projects/[^/]+)/agents/(?P<name>[^/?]+)(?:/versions/(?P<version>[^/?]+))?.*"
)


def target_of(file: Translation, options: Options) -> tuple[Json, str | None]:
    """The target, and the project's endpoint if the file names one."""
    agent = file.get(str, "agent").strip()
    if hosted := _FOUNDRY_AGENT.fullmatch(agent):
        agent = joined(":", hosted["name"], hosted["version"])
    agent = options.agent or agent
    endpoint = _endpoint(file)
    file.stands_for(("target",), ("agent",))
    if "://" in agent or (options.url and not agent):
        if file.get(str, "execution") not in ("", "local", "auto"):
            file.note(("execution",), "Foundry cannot call this URL, so evalgate does, and Foundry scores the answers.")
        return _http_target(file, agent or None), endpoint
    if not agent:
        raise file.refusal(("agent",), "`agent` is missing", "Set it, or pass `--agent NAME:VERSION`")
    unused = [key for key in _HTTP_KEYS if key in file.source.value]
    if unused:
        file.note((unused[0],), f"for a Foundry agent, evalgate does not act on {listed(unused)}.")
    target = {"protocol": "foundry", "execution": _execution(file)}
    if agent.startswith("model:"):
        target["model"] = agent.removeprefix("model:")
    else:
        target["agent"] = agent
    return target, endpoint


def recorded_target(file: Translation, rows: Sequence[Row]) -> tuple[Json, str | None]:
    """The target and the endpoint for `response_source: dataset`, from the columns that agentops reads."""
    file.stands_for(("target",), ("response_source",))
    columns: set[str] = set()
    for row in rows:
        columns.update(row.values)
    target = {"protocol": "recorded", "reply": "response"}
    if "prediction" in columns and "response" not in columns:
        target["reply"] = "prediction"
    if "actual_tool_calls" in columns:
        target["tool_calls"] = "actual_tool_calls"
    elif "tool_calls" in columns:
        target["tool_calls"] = "tool_calls"
    return target, _endpoint(file)


def _endpoint(file: Translation) -> str | None:
    """The project's endpoint: `project_endpoint`, or else the start of a Foundry agent's URL."""
    file.stands_for(("foundry",), ("project_endpoint",))
    hosted = _FOUNDRY_AGENT.fullmatch(file.get(str, "agent").strip())
    if endpoint := file.get(str, "project_endpoint"):
        return endpoint
    if hosted:
        return hosted["endpoint"]
    return None


def _execution(file: Translation) -> str:
    written = file.get(str, "execution") or "local"
    if written not in ("local", "cloud", "azd", "auto"):
        raise file.refusal(("execution",), f"`execution` is `{written}`", "Use `local`, `cloud`, `azd` or `auto`")
    if written in ("azd", "auto"):
        file.note(("execution",), "evalgate does not call `azd`, or read its recipe. This is a Foundry cloud run.")
    if written == "local":
        return "direct"
    return "cloud"


def _http_target(file: Translation, url: str | None) -> Json:
    target: Json = {"url": url, "headers": file.get(dict, "headers") | _authorization(file)}
    protocol = file.get(str, "protocol") or "http-json"
    if protocol == "responses":
        return target | {"protocol": "openai-responses"}
    if protocol not in ("http-json", "invocations"):
        advice = "Use `responses`, `invocations` or `http-json`"
        raise file.refusal(("protocol",), f"`protocol` is `{protocol}`", advice)
    mode = file.get(str, "response_mode") or "json"
    if mode not in ("json", "sse", "text"):
        raise file.refusal(("response_mode",), f"`response_mode` is `{mode}`", "Use `json`, `sse` or `text`")
    stream = file.get(dict, "stream")
    if stream:
        file.note_unread(("text_field", "done_marker"), "stream")

    reply_fields = {"json": file.get(str, "response_field") or "text", "sse": file.get(str, "stream", "text_field")}
    calls_field = file.get(str, "tool_calls_field")
    target["protocol"] = "http"
    target["body"] = {file.get(str, "request_field") or "message": "{{ message }}"}
    if reply_field := reply_fields.get(mode):
        target["reply"] = json_path(reply_field)
    if calls_field:
        target["tool_calls"] = json_path(calls_field)
    if stream.get("done_marker"):
        target["done"] = stream["done_marker"]
    return target


def _authorization(file: Translation) -> dict[str, str]:
    variable = file.get(str, "auth_header_env")
    if not variable:
        return {}
    file.stands_for(("target", "headers"), ("auth_header_env",))
    template = file.get(str, "auth_value_template") or "Bearer {token}"
    header = file.get(str, "auth_header_name") or "Authorization"
    return {header: template.replace("{token}", "${" + variable + "}")}


def json_path(dotted: str) -> str:
    """`choices.0.text` is `$["choices"][0]["text"]`."""
    path = "$"
    for part in re.findall(r"[^.\[\]]+", dotted):
        if part.isdecimal():
            path += f"[{int(part)}]"
        else:
            path += f"[{json.dumps(part)}]"
    return path
