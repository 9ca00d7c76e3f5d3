"""Reads what a run needs to know of an agent. Nothing here, or anywhere, creates or changes one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from evalgate.foundry.problems import ServiceError, agent_not_found
from evalgate.targets.protocols.foundry import AgentName

if TYPE_CHECKING:
    from evalgate.foundry.project import Project


@dataclass(frozen=True)
class AgentDefinition:
    name: AgentName
    hosted: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)  # for a hosted agent's endpoint
    protocols: frozenset[str] = frozenset()  # a hosted agent's
    tools: tuple[Any, ...] = ()  # its functions, as evaluators read them


async def look_up(project: "Project", name: AgentName) -> AgentDefinition:
    try:
        found = await project.agent(name)
    except ServiceError as error:
        if error.problem.status == 404:
            raise agent_not_found(name, error.problem, private=project.private) from None
        raise
    definition = found.get("definition") or {}
    protocols = definition.get("protocol_versions") or definition.get("container_protocol_versions") or ()
    hosted = definition.get("kind") == "hosted"
    return AgentDefinition(
        AgentName(name.name, name.version or found.get("version")),
        hosted=hosted,
        headers=await project.feature_headers(name.name) if hosted else {},
        protocols=frozenset(each.get("protocol") for each in protocols),
        tools=tuple(tool for tool in definition.get("tools") or () if tool.get("type") == "function"),
    )
