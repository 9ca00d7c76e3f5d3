"""Gives every agent a version before a run starts, so that one run never tests two."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from evalgate.base.errors import Inconclusive
from evalgate.base.manifest import Plan
from evalgate.base.records import TargetInfo
from evalgate.config.runtime import Machine
from evalgate.foundry.connection import Connection
from evalgate.foundry.failures import ServiceError
from evalgate.foundry.usage import on_foundry
from evalgate.suite.types import Suite
from evalgate.targets.protocols.foundry import AgentName
from evalgate.targets.target import Target

Targets = Mapping[str, Target]


def pin_agent_versions(
    suite: Suite, baseline_targets: Targets, earlier: Plan, machine: Machine
) -> tuple[Targets, Targets]:
    """The targets of both sides. A run that goes on from an `earlier` plan keeps its versions."""
    if not any(map(_unversioned_agent, [*suite.targets.values(), *baseline_targets.values()])):
        return suite.targets, baseline_targets
    connection = Connection(suite, machine, time.monotonic() + suite.config.deadline)

    async def pin_both_sides() -> tuple[Targets, Targets]:
        head = await _pin_versions(suite.targets, earlier.targets, connection)
        earlier_baseline = earlier.baseline.targets if earlier.baseline else ()
        try:
            return head, await _pin_versions(baseline_targets, earlier_baseline, connection)
        except ServiceError:  # the run meets this again, and notes that the baseline excuses nothing
            return head, baseline_targets

    try:
        return asyncio.run(asyncio.wait_for(pin_both_sides(), suite.config.deadline))
    except TimeoutError:
        raise Inconclusive("Foundry did not name the agent's version before the run's deadline") from None
    finally:
        connection.close()


def _unversioned_agent(target: Target) -> AgentName | None:
    if not (on_foundry(target) and target.config.agent):
        return None
    name = AgentName.parse(target.config.agent)
    if name.version:
        return None
    return name


async def _pin_versions(targets: Targets, earlier: Sequence[TargetInfo], connection: Connection) -> Targets:
    tested_before = {info.name: info for info in earlier}
    pinned = dict(targets)
    for target in targets.values():
        agent = _unversioned_agent(target)
        if agent is None:
            continue
        before = target.answered_as or tested_before.get(target.name)
        if before and before.location.startswith(f"{agent.name}:"):
            pinned[target.name] = target.changed(agent=before.location)
        else:
            project = await connection.project()
            latest = await project.agent(agent)
            pinned[target.name] = target.changed(agent=str(latest.name))
    return pinned
