"""A target as users write it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from evalgate.errors import suggest
from evalgate.filemodel import Count, FileModel, Name, Price, Texts, Typed
from evalgate.jsonpath import JsonPath
from evalgate.targets import protocols

_EVERY_PROTOCOL = {"protocol", "url", "path", "headers", "api_key", "model", "body", "price"}
# These change how a run is carried out, not what it tests.
OPERATIONAL = {"allowed_hosts", "concurrency", "ready_timeout"}


def _sendable(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
            raise ValueError(f"`{name}` is not a header name. Use letters, digits and hyphens")
        if not re.fullmatch(r"[\t\x20-\x7e]*", value.strip()):
            raise ValueError(f"the value of `{name}` holds a line break or a non-ASCII character. Remove it")
    # A secret that was stored with its final newline still works.
    return {name: value.strip() for name, value in headers.items()}


Headers = Annotated[dict[str, str], AfterValidator(_sendable)]
ApiKey = Annotated[Name, AfterValidator(lambda key: _sendable({"api_key": key})["api_key"])]


class TargetConfig(FileModel):
    protocol: str = Field("openai-chat", json_schema_extra={"enum": list(protocols.NAMES)})
    url: Name | None = Field(None, description="Replaced by `--url` and by preview discovery.")
    path: str | None = Field(None, description="Added to the URL, unless it already ends so.")
    headers: Headers = Field(default_factory=dict)
    api_key: ApiKey | None = Field(None, description="Sent in the header that the protocol uses for keys.")
    model: Name | None = None
    body: Typed[Any] = Field(None, description="For `http`, the request; otherwise fields to add to it.")
    price: Price | None = None
    allowed_hosts: Texts = Field((), description="Hosts of discovered previews that may get secrets; `*` allowed.")
    concurrency: Count | None = Field(None, description="The most requests that this agent takes at once.")
    ready_timeout: float = Field(30, ge=0, description="Seconds to wait until it accepts requests; 0 skips the probe.")

    stream: bool = Field(False, description="Ask for a streamed reply.")
    system: str | None = Field(None, description="A system prompt.")
    agent: Name | None = Field(None, description="The agent's name; for Foundry, `name:version`.")
    approve: Texts = Field((), description="Tools to approve when the agent asks, or `*`. Others are denied.")
    execution: Literal["direct", "cloud"] = Field("direct", description="Who calls a Foundry agent.")

    method: Literal["POST", "PUT", "PATCH", "GET"] = "POST"
    reply: JsonPath | None = Field(None, description="`http`: where the reply's text is.")
    tool_calls: JsonPath | None = Field(None, description="`http`: where the tool calls are.")
    session: JsonPath | None = Field(None, description="`http`: where the conversation's id is.")
    context: JsonPath | None = Field(None, description="`http`: where the retrieved context is.")
    usage: JsonPath | None = Field(None, description="`http`, `ai-sdk`: where the token counts are.")
    done: Name | None = Field(None, description="`http`: the event name, data or JSONPath that ends a stream.")

    @field_validator("protocol")
    @classmethod
    def _known(cls, protocol: str) -> str:
        if protocol not in protocols.NAMES:
            raise ValueError(f"there is no protocol `{protocol}`. {suggest(protocol, protocols.NAMES)}")
        return protocol

    @field_validator("method", mode="before")
    @classmethod
    def _upper_case(cls, method: Any) -> Any:
        return method.upper() if isinstance(method, str) else method

    @model_validator(mode="before")
    @classmethod
    def _usual_concurrency(cls, given: Any) -> Any:
        known = isinstance(given, dict) and given.get("protocol") in protocols.NAMES
        usual = known and protocols.dialect_of(given["protocol"]).concurrency
        return {"concurrency": usual} | given if usual else given

    @model_validator(mode="after")
    def _fits_protocol(self) -> Self:
        dialect = protocols.dialect_of(self.protocol)
        for stray in sorted(self.model_fields_set - _EVERY_PROTOCOL - OPERATIONAL - dialect.keys):
            takers = [name for name in protocols.NAMES if stray in protocols.dialect_of(name).keys]
            advice = f"Remove it, or set a protocol that takes it: {', '.join(f'`{name}`' for name in takers)}"
            raise ValueError(f"`{stray}` means nothing for protocol `{self.protocol}`. {advice}")
        dialect.validate(self)
        return self
