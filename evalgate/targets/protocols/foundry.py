"""A Foundry agent or model deployment, called turn by turn. Its address and token come from `foundry/`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote

from evalgate.base.errors import AttemptFailed
from evalgate.base.frozen import frozen
from evalgate.base.json_values import parse_json
from evalgate.net.messages import Request
from evalgate.targets.draft import Draft
from evalgate.targets.protocols.openai_responses import OpenAIResponses

_SESSIONS = "../../sessions{}?api-version=v1"  # from `endpoint/protocols/openai/responses`


@frozen
class AgentName:
    name: str
    version: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError unless this is `name` or `name:version`."""
        match = re.fullmatch(r"(\w[\w.-]*)(?::(\w[\w.-]*))?", text.strip(), re.ASCII)
        if not match:
            raise ValueError(f"`{text}` does not name an agent. Write `name:version`, such as `support:3`")
        name, version = match.groups()
        if version == "latest":
            return cls(name)
        return cls(name, version)

    def __str__(self) -> str:
        return f"{self.name}:{self.version}" if self.version else self.name

    @property
    def fields(self) -> dict[str, str]:
        if self.version:
            return {"name": self.name, "version": self.version}
        return {"name": self.name}

    def is_other_version(self, reported: object) -> bool:
        return bool(self.version and reported) and str(reported) != self.version


@frozen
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
        self._agent: AgentName | None = None
        if self.config.agent:
            self._agent = AgentName.parse(self.config.agent)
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
        for key in ("api_key", "auth", "path", "url"):
            if key in self.config.model_fields_set:
                raise ValueError(f"a Foundry target takes no `{key}`: it signs in at `foundry.endpoint`. Remove it")
        if self.config.execution == "cloud" and (self.config.headers or self.config.stream):
            key = "headers" if self.config.headers else "stream"
            raise ValueError(f"in a cloud run Foundry calls the agent, without `{key}`. Use `execution: direct`")

    def declared_tools(self) -> list[dict[str, Any]]:
        tools = super().declared_tools()
        if self.definition:
            tools += self.definition.tools
        return tools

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

    def _other_version(self, version: object) -> AttemptFailed:
        message = f"another version than {self._agent} answered; use `execution: cloud`"
        return AttemptFailed("bad_reply", message, str(version))


class HostedResponses(FoundryResponses):
    """A hosted agent. Its endpoint routes by its own rules, whatever a request names: only a session pins a version."""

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
        """Deletes the session, since its sandbox is billed until it has been idle for minutes."""
        if not self._sandbox:
            return None
        return Request(method="DELETE", path=_SESSIONS.format(f"/{quote(self._sandbox, safe='')}"))

    def own_fields(self) -> dict[str, Any]:
        return {"agent_session_id": self._sandbox}

    def _read_response(self, draft: Draft, response: Any, status: str | None) -> None:
        super()._read_response(draft, response, status)
        if response.get("agent_session_id") not in (None, self._sandbox):
            raise AttemptFailed("bad_reply", f"the answer came from a session that is not bound to {self._agent}")
