"""A Foundry agent or model deployment, called turn by turn. Its address and token come from `foundry/`."""

from typing import Any

from evalgate.errors import TryFailed
from evalgate.foundry.config import AgentName
from evalgate.targets.config import TargetConfig
from evalgate.targets.dialect import Draft
from evalgate.targets.protocols.openai_responses import OpenAIResponses
from evalgate.templates import Columns


class FoundryResponses(OpenAIResponses):
    keys = OpenAIResponses.keys | {"agent", "execution"}

    def __init__(self, config: TargetConfig, row: Columns, system: str | None) -> None:
        super().__init__(config, row, system)
        self._agent = AgentName.parse(config.agent) if config.agent else None
        if self._agent and self.system:  # an agent has instructions of its own, and takes no others
            self._input.append({"type": "message", "role": "developer", "content": self.system})

    @classmethod
    def validate(cls, config: TargetConfig) -> None:
        super().validate(config)
        if config.agent and config.model:
            raise ValueError("a Foundry target is an `agent` or a `model`, not both. Keep one")
        if not (config.agent or config.model):
            raise ValueError('nothing says what to test. Set `agent: "name:version"` or `model`, or pass `--agent`')
        if config.agent:
            AgentName.parse(config.agent)
        for key in sorted(config.model_fields_set & {"url", "path", "api_key"}):
            raise ValueError(f"a Foundry target takes no `{key}`: it signs in at `foundry.endpoint`. Remove it")
        if config.execution == "cloud" and (config.headers or config.stream):
            key = "headers" if config.headers else "stream"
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


DIALECT = FoundryResponses
