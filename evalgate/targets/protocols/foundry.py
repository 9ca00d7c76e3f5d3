"""A Foundry agent or model deployment, called turn by turn. Its address and token come from `foundry/`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote

from evalgate.base.errors import TryFailed
from evalgate.base.json_values import parse_json
from evalgate.net.messages import Request
from evalgate.targets.draft import Draft
from evalgate.targets.protocols.openai_responses import OpenAIResponses

_SESSIONS = "../../sessions{}?api-version=v1"  # from `endpoint/protocols/openai/responses`


@dataclass(frozen=True)
class AgentName:
    name: str
    version: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError unless this is `name` or `name:version`."""
        match = re.fullmatch(r"(\w[\w.-]*)(?::(\w[\w.-]*))?", text.strip(), re.ASCII)
        if not match:
            raise ValueError(f"`{text}` does not name an agent. Write `name:version`, such as `support:3`")
        return cls(match[1], None if match[2] == "latest" else match[2])

    def __str__(self) -> str:
        return f"{self.name}:{self.version}" if self.version else self.name

    @property
    def fields(self) -> dict[str, str]:
        return {"name": self.name} | ({"version": self.version} if self.version else {})

    def is_other_version(self, reported: object) -> bool:
        return bool(self.version and reported) and str(reported) != self.version


@dataclass(frozen=True)
class AgentDefinition:
    name: AgentName
    hosted: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)  # for a hosted agent's endpoint
    protocols: frozenset[str] = frozenset()  # a hosted agent's
    tools: tuple[Any, ...] = ()
    instructions: str | None = None


@dataclass
class FoundryResponses(OpenAIResponses):
    definition: AgentDefinition | None = None
    keys = OpenAIResponses.keys | {"agent", "execution"}
    addressed_by = "agent"

    def begin(self) -> None:
        super().begin()
        self._agent = AgentName.parse(self.config.agent) if self.config.agent else None
        if self._agent and self.system:  # an agent has instructions of its own, and takes no others
            self._input.append({"type": "message", "role": "developer", "content": self.system})

    def location(self) -> str:
        return self.config.agent or self.config.model or ""

    def validate(self) -> None:
        super().validate()
        if self.config.agent and self.config.model:
            raise ValueError("a Foundry target is an `agent` or a `model`, not both. Keep one")
        if not (self.config.agent or self.config.model):
            raise ValueError('nothing says what to test. Set `agent: "name:version"` or `model`, or pass `--agent`')
        if self.config.agent:
            AgentName.parse(self.config.agent)
        if key := min(self.config.model_fields_set & {"url", "path", "api_key", "auth"}, default=None):
            raise ValueError(f"a Foundry target takes no `{key}`: it signs in at `foundry.endpoint`. Remove it")
        if self.config.execution == "cloud" and (self.config.headers or self.config.stream):
            key = "headers" if self.config.headers else "stream"
            raise ValueError(f"in a cloud run Foundry calls the agent, without `{key}`. Use `execution: direct`")

    def declared_tools(self) -> list[dict[str, Any]]:
        return [*super().declared_tools(), *(self.definition.tools if self.definition else ())]

    def own_fields(self) -> dict[str, Any]:
        if self._agent is None:
            return super().own_fields()
        return {"agent_reference": {"type": "agent_reference", **self._agent.fields}}

    def _read_response(self, draft: Draft, response: Any, status: str | None) -> None:
        super()._read_response(draft, response, status)
        # The same version may be a mere echo, and proves nothing. Another one is no echo.
        answered = (response.get("agent_reference") or {}).get("version")
        if self._agent and self._agent.is_other_version(answered):
            raise self._other_version(answered)

    def _other_version(self, found: object) -> TryFailed:
        return TryFailed(
            "bad_reply", f"another version than {self._agent} answered; use `execution: cloud`", str(found)
        )


class HostedResponses(FoundryResponses):
    """Its endpoint routes by rules of its own, whatever a request names. Only a session is bound to a version."""

    def begin(self) -> None:
        super().begin()
        self._sandbox: str | None = None

    def opening(self) -> Request:
        assert self._agent
        pinned = {"version_indicator": {"type": "version_ref", "agent_version": self._agent.version}}
        return Request(pinned, path=_SESSIONS.format(""))

    def read_opening(self, body: str) -> None:
        document = parse_json(body)
        self._sandbox = document["agent_session_id"]
        version = document["version_indicator"]["agent_version"]
        if not (self._agent and self._sandbox and str(version) == self._agent.version):
            raise self._other_version(version)

    def closing(self) -> Request | None:
        """A sandbox is billed until it has been idle for minutes."""
        path = _SESSIONS.format(f"/{quote(self._sandbox or '', safe='')}")
        return Request(method="DELETE", path=path) if self._sandbox else None

    def own_fields(self) -> dict[str, Any]:
        return {"agent_session_id": self._sandbox}

    def _read_response(self, draft: Draft, response: Any, status: str | None) -> None:
        super()._read_response(draft, response, status)
        if response.get("agent_session_id") not in (None, self._sandbox):
            raise TryFailed("bad_reply", f"the answer came from a session that is not bound to {self._agent}")
