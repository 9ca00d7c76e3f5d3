"""A target, a judge and a server as users write them."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from evalgate.auth.config import AuthField
from evalgate.base.errors import suggest
from evalgate.base.text import listed
from evalgate.config.file_model import Count, FileModel, Name, Price, Seconds, Texts, Typed, typed
from evalgate.config.jsonpath import JsonPath
from evalgate.net.urls import checked_url
from evalgate.targets import protocols
from evalgate.targets.agent import AgentProtocol

# These change how a run is carried out, not what it tests.
OPERATIONAL = {"allowed_hosts", "concurrency", "ready_timeout"}
_FOR_EVERY_PROTOCOL = OPERATIONAL | {"protocol", "strip_thinking", "traces"}
TRACE_ID = "{trace_id}"


def _checked_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
            raise ValueError(f"`{name}` is not a header name. Use letters, digits and hyphens")
        if not re.fullmatch(r"[\t\x20-\x7e]*", value.strip()):
            raise ValueError(f"the value of `{name}` holds a line break or a non-ASCII character. Remove it")
    # A secret that was stored with its final newline still works.
    return {name: value.strip() for name, value in headers.items()}


def _checked_api_key(key: str) -> str:
    return _checked_headers({"api_key": key})["api_key"]


def _expand_switch(value: Any) -> Any:
    """For a section that may be written as `true`, for its defaults, or as `false`."""
    switch = typed(value)
    if switch is True:
        return {}
    if switch is False:
        return None
    return value


Headers = Annotated[dict[str, str], AfterValidator(_checked_headers)]
Url = Annotated[str, AfterValidator(checked_url)]
ApiKey = Annotated[Name, AfterValidator(_checked_api_key)]


class OpenConfig(FileModel):
    path: str = Field(description="Added to the target's URL.")
    method: Literal["POST", "PUT"] = "POST"
    body: Typed[Any] = Field(default_factory=dict)


class PollConfig(FileModel):
    path: str | None = Field(None, description="It sees the first answer as `job`. Default: that answer's Location.")
    status: JsonPath | None = Field(None, description="Where an answer says whether it is ready. Default: `status`.")
    every: Seconds = Field(1, description="Seconds between polls, unless `Retry-After` says otherwise.")


class TracesConfig(FileModel):
    url: Url | None = Field(None, description="Where a store gives a trace as OTLP JSON, with `{trace_id}` in it.")
    headers: Headers = Field(default_factory=dict)
    port: int | None = Field(None, ge=1, le=65535, description="Where an app that already runs exports. Default: 4318.")
    timeout: Seconds = Field(15, description="Seconds to wait for a turn's trace, after its reply.")

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if self.url and TRACE_ID not in self.url:
            raise ValueError(f"`url` would give the same trace for every turn. Write `{TRACE_ID}` where the id goes")
        if self.url and self.port:
            raise ValueError("traces are either fetched from `url` or received on `port`. Keep one")
        if self.headers and not self.url:
            raise ValueError("`headers` are sent to `url`, which is not set. Add it, or remove them")
        return self


class TargetConfig(FileModel):
    protocol: str = Field("openai-chat", json_schema_extra={"enum": list(protocols.NAMES)})
    url: Name | None = Field(None, description="Replaced by `--url` and by preview discovery.")
    path: str | None = Field(None, description="Added to the URL, unless it already ends so.")
    headers: Headers = Field(default_factory=dict)
    api_key: ApiKey | None = Field(None, description="Sent in the header that the protocol uses for keys.")
    auth: AuthField = None
    model: Name | None = None
    body: Typed[Any] = Field(None, description="For `http`, the request; otherwise fields to add to it.")
    price: Price | None = None
    allowed_hosts: Texts = Field((), description="Hosts of discovered previews that may get secrets; `*` allowed.")
    concurrency: Count | None = Field(None, description="The most requests that this agent takes at once.")
    # Unset is not spelled `True`, since a target's digest leaves defaults out and must keep a `true` that is written.
    strip_thinking: bool | None = Field(None, description="`false` keeps `<think>` blocks in the reply that is graded.")
    ready_timeout: float = Field(30, ge=0, description="Seconds to wait until it accepts requests; 0 skips the probe.")
    traces: Annotated[TracesConfig | None, BeforeValidator(_expand_switch, TracesConfig | bool | None)] = Field(
        None, description="Take tool calls, context and usage from the agent's OpenTelemetry traces."
    )

    stream: bool = Field(False, description="Ask for a streamed reply. For `langgraph`, it is on unless set.")
    system: str | None = Field(None, description="A system prompt.")
    system_file: Name | None = Field(None, description="A file that holds the system prompt.")
    function: Name | None = Field(None, description="`python`: such as `app/agent.py:answer` or `app.agent:answer`.")
    interpreter: Name | None = Field(None, description="`python`: the team's own. Default: the `python3` on PATH.")
    command: Name | None = Field(None, description="`command`: a shell command that is run for each turn.")
    agent: Name | None = Field(None, description="The agent, graph or app; for Foundry, `name:version`.")
    approve: Texts = Field((), description="Tools to approve when the agent asks, or `*`. Others are denied.")
    execution: Literal["direct", "cloud"] = Field("direct", description="Who calls a Foundry agent.")

    method: Literal["POST", "PUT", "PATCH", "GET"] = "POST"
    reply: str | None = Field(None, description="`http`, `recorded`: where the reply's text is.")
    tool_calls: str | None = Field(None, description="`http`, `recorded`: where the tool calls are.")
    session: JsonPath | None = Field(None, description="`http`: where the conversation's id is.")
    context: str | None = Field(None, description="`http`, `recorded`: where the retrieved context is.")
    usage: JsonPath | None = Field(None, description="`http`, `ai-sdk`, `recorded`: where the token counts are.")
    done: Name | None = Field(None, description="`http`: the event name, data or JSONPath that ends a stream.")
    ends_by_closing: bool = Field(False, description="`http`: a stream has no end event.")
    open: OpenConfig | None = Field(None, description="`http`: a request that opens each conversation.")
    poll: Annotated[PollConfig | None, BeforeValidator(_expand_switch, PollConfig | bool | None)] = Field(
        None, description="`http`: how to wait for an answer that is not ready."
    )

    @field_validator("protocol")
    @classmethod
    def _check_protocol(cls, protocol: str) -> str:
        if protocol not in protocols.NAMES:
            raise ValueError(f"there is no protocol `{protocol}`. {suggest(protocol, protocols.NAMES)}")
        return protocol

    @field_validator("reply", "tool_calls", "context")
    @classmethod
    def _check_path(cls, path: str | None, info: ValidationInfo) -> str | None:
        protocol = info.data.get("protocol")
        if path and protocol:
            return protocols.protocol_class(protocol).check_path(path)
        return path

    @field_validator("method", mode="before")
    @classmethod
    def _upper_case(cls, method: Any) -> Any:
        return method.upper() if isinstance(method, str) else method

    @model_validator(mode="before")
    @classmethod
    def _add_default_concurrency(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("protocol") in protocols.NAMES:
            default = protocols.protocol_class(given["protocol"]).concurrency
            if default:
                return {"concurrency": default} | given
        return given

    @model_validator(mode="after")
    def _check_keys_fit_protocol(self) -> Self:
        protocol = protocols.protocol_class(self.protocol)
        if self.system and self.system_file:
            raise ValueError("both `system` and `system_file` are set. Keep one")
        for given in sorted(self.model_fields_set - _FOR_EVERY_PROTOCOL):
            key = given.removesuffix("_file")
            if key not in protocol.keys:
                takers = [name for name in protocols.NAMES if key in protocols.protocol_class(name).keys]
                advice = f"Remove it, or set a protocol that takes it: {listed(takers)}"
                raise ValueError(f"`{given}` means nothing for protocol `{self.protocol}`. {advice}")
        if self.traces and (self.execution == "cloud" or not issubclass(protocol, AgentProtocol)):
            raise ValueError("`traces` needs an agent that evalgate calls itself. Remove it")
        protocol(self).validate()
        return self

    def reported_by_paths(self) -> set[str]:
        """Which of "tools" and "usage" it says where to find."""
        reported = set()
        if self.tool_calls:
            reported.add("tools")
        if self.usage:
            reported.add("usage")
        return reported


class JudgeConfig(FileModel):
    url: Url | None = Field(None, description="An OpenAI-compatible or Azure OpenAI base URL. Default: Foundry.")
    model: Name | None = Field(None, description="The model or deployment.")
    api_key: ApiKey | None = None
    auth: AuthField = None
    api_version: Name | None = Field(None, description="For Azure OpenAI's deployment routes.")
    headers: Headers = Field(default_factory=dict)
    body: Typed[dict[str, Any]] = Field(default_factory=dict, description="Fields to add, such as `temperature`.")
    concurrency: Count = Field(8, description="Judge calls in flight at once.")
    price: Price | None = None

    @model_validator(mode="after")
    def _check_auth_has_url(self) -> Self:
        if self.auth and not self.url:
            raise ValueError("a judge with no `url` signs in as Foundry does. Remove `auth`, or add `url`")
        return self


class ServerConfig(FileModel):
    command: Name = Field(description="A shell command that starts the app, run beside the config file.")
    url: Url | None = Field(None, description="Where it answers once it is up. Default: the target's URL.")
    env: dict[str, str] = Field(default_factory=dict)
    timeout: Seconds = Field(60, description="Seconds to wait for its first answer.")
    reuse_existing: bool = Field(False, description="Start nothing if something already answers there.")
