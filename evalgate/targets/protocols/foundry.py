"""A Foundry agent or model deployment, called turn by turn. Its address and token come from `foundry/`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from evalgate.base.errors import TryFailed
from evalgate.targets.draft import Draft
from evalgate.targets.protocols.openai_responses import OpenAIResponses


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
    tools: tuple[Any, ...] = ()  # its functions, as evaluators read them


class FoundryResponses(OpenAIResponses):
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
        if key := min(self.config.model_fields_set & {"url", "path", "api_key"}, default=None):
            raise ValueError(f"a Foundry target takes no `{key}`: it signs in at `foundry.endpoint`. Remove it")
        if self.config.execution == "cloud" and (self.config.headers or self.config.stream):
            key = "headers" if self.config.headers else "stream"
            raise ValueError(f"in a cloud run Foundry calls the agent, without `{key}`. Use `execution: direct`")

    def own_fields(self) -> dict[str, Any]:
        if self._agent is None:
            return super().own_fields()
        return {"agent_reference": {"type": "agent_reference", **self._agent.fields}}

    def _read_response(self, draft: Draft, response: Any, status: str | None) -> None:
        super()._read_response(draft, response, status)
        # A hosted agent's endpoint has routing of its own, which may outrank the version that was asked for.
        answered = (response.get("agent_reference") or {}).get("version")
        if self._agent and self._agent.is_other_version(answered):
            advice = "route its endpoint to that version, or use `execution: cloud`"
            raise TryFailed("bad_reply", f"another version than {self._agent} answered; {advice}", str(answered))
