"""The agent of an `agentops.yaml`: a name, a model, a Foundry agent's URL or any other URL."""

import json
import re
from collections.abc import Sequence
from typing import Any

from evalgate.base.text import listed
from evalgate.config.settings import Settings
from evalgate.datasets.rows import Row
from evalgate.importers.translation import Translation

Json = dict[str, Any]
_HTTP_KEYS = (
    *("request_field", "response_field", "response_fields", "tool_calls_field", "response_mode", "stream"),
    *("headers", "auth_header_env", "auth_header_name", "auth_value_template"),
)
KEYS = ("agent", "project_endpoint", "execution", "protocol", *_HTTP_KEYS)
_FOUNDRY_AGENT = re.compile(r"(https?://[^/]+/api/projects/[^/]+)/agents/([^/?]+)(?:/versions/([^/?]+))?.*")


def target_of(file: Translation, settings: Settings) -> tuple[Json, str | None]:
    """The target, and the project's endpoint if the file names one."""
    agent = settings.options.agent or file.get(str, "agent").strip()
    endpoint = file.get(str, "project_endpoint") or None
    file.stands_for(("target",), ("agent",))
    file.stands_for(("foundry",), ("project_endpoint",))
    if hosted := _FOUNDRY_AGENT.fullmatch(file.get(str, "agent").strip()):
        endpoint, agent = endpoint or hosted[1], settings.options.agent or ":".join(filter(None, hosted.groups()[1:]))
    if "://" in agent or (settings.options.url and not agent):
        if file.get(str, "execution") not in ("", "local", "auto"):
            file.note(("execution",), "Foundry cannot call this URL, so evalgate does, and Foundry scores the answers.")
        return _http(file, agent or None), endpoint
    if not agent:
        raise file.refusal(("agent",), "`agent` is missing. Set it, or pass `--agent NAME:VERSION`.")
    if unused := [key for key in _HTTP_KEYS if key in file.source.value]:
        file.note((unused[0],), f"for a Foundry agent, evalgate does not act on {listed(unused)}.")
    subject = {"model": agent.removeprefix("model:")} if agent.startswith("model:") else {"agent": agent}
    return {"protocol": "foundry", "execution": _execution(file), **subject}, endpoint


def recorded_target(file: Translation, rows: Sequence[Row]) -> tuple[Json, str | None]:
    """For `response_source: dataset`, from the columns that agentops reads."""
    file.stands_for(("target",), ("response_source",))
    file.stands_for(("foundry",), ("project_endpoint",))
    columns = {column for row in rows for column in row.values}
    reply = "prediction" if "prediction" in columns and "response" not in columns else "response"
    target = {"protocol": "recorded", "reply": reply}
    if calls := next((name for name in ("actual_tool_calls", "tool_calls") if name in columns), None):
        target["tool_calls"] = calls
    hosted = _FOUNDRY_AGENT.fullmatch(file.get(str, "agent").strip())
    return target, file.get(str, "project_endpoint") or (hosted[1] if hosted else None)


def _execution(file: Translation) -> str:
    written = file.get(str, "execution") or "local"
    if written not in ("local", "cloud", "azd", "auto"):
        raise file.refusal(("execution",), f"`execution` is `{written}`. Use `local`, `cloud`, `azd` or `auto`.")
    if written in ("azd", "auto"):
        file.note(("execution",), "evalgate does not call `azd`, or read its recipe. This is a Foundry cloud run.")
    return "direct" if written == "local" else "cloud"


def _http(file: Translation, url: str | None) -> Json:
    shared = {"url": url, "headers": file.get(dict, "headers") | _authorization(file)}
    protocol = file.get(str, "protocol") or "http-json"
    if protocol == "responses":
        return shared | {"protocol": "openai-responses"}
    if protocol not in ("http-json", "invocations"):
        raise file.refusal(("protocol",), f"`protocol` is `{protocol}`. Use `responses`, `invocations` or `http-json`.")
    mode = file.get(str, "response_mode") or "json"
    if mode not in ("json", "sse", "text"):
        raise file.refusal(("response_mode",), f"`response_mode` is `{mode}`. Use `json`, `sse` or `text`.")
    stream = file.get(dict, "stream")
    if stream:
        file.note_unread(("text_field", "done_marker"), "stream")
    fields = {"json": file.get(str, "response_field") or "text", "sse": file.get(str, "stream", "text_field")}
    paths = {"reply": fields.get(mode), "tool_calls": file.get(str, "tool_calls_field")}
    return {
        **shared,
        "protocol": "http",
        "body": {file.get(str, "request_field") or "message": "{{ message }}"},
        **{key: json_path(path) for key, path in paths.items() if path},
        **({"done": stream["done_marker"]} if stream.get("done_marker") else {}),
    }


def _authorization(file: Translation) -> dict[str, str]:
    if not (variable := file.get(str, "auth_header_env")):
        return {}
    file.stands_for(("target", "headers"), ("auth_header_env",))
    template = file.get(str, "auth_value_template") or "Bearer {token}"
    return {file.get(str, "auth_header_name") or "Authorization": template.replace("{token}", f"${{{variable}}}")}


def json_path(dotted: str) -> str:
    """`choices.0.text` is `$["choices"][0]["text"]`."""
    parts = re.findall(r"[^.\[\]]+", dotted)
    return "$" + "".join(f"[{int(part) if part.isdecimal() else json.dumps(part)}]" for part in parts)
