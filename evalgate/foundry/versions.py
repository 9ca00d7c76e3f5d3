"""Gives every agent a version before a run starts, so that one run never tests two."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evalgate.base.errors import Inconclusive
from evalgate.base.records import Manifest, TargetInfo
from evalgate.config.settings import Settings
from evalgate.foundry.connection import Connection
from evalgate.foundry.problems import ServiceError
from evalgate.foundry.usage import on_foundry
from evalgate.suite.types import Suite
from evalgate.targets.protocols.foundry import AgentName
from evalgate.targets.target import Target


def with_pinned_agents(suite: Suite, settings: Settings, earlier: Manifest | None) -> Suite:
    """A run that goes on from an `earlier` one keeps its versions."""
    if not any(map(_unversioned, [*suite.targets.values(), *suite.baseline_targets.values()])):
        return suite
    connection = Connection(suite, settings, time.monotonic() + suite.config.deadline)

    async def pinned(targets: Mapping[str, Target], before: Sequence[TargetInfo]) -> dict[str, Target]:
        began_with = {each.name: each.location for each in before}
        return {name: await _pinned(each, began_with.get(name, ""), connection) for name, each in targets.items()}

    async def pin() -> Suite:
        head = await pinned(suite.targets, earlier.targets if earlier else ())
        try:
            before = earlier.baseline.targets if earlier and earlier.baseline else ()
            baseline = await pinned(suite.baseline_targets, before)
        except ServiceError:  # the run meets this again, and notes that the baseline excuses nothing
            return replace(suite, targets=head)
        return replace(suite, targets=head, baseline_targets=baseline)

    try:
        return asyncio.run(asyncio.wait_for(pin(), suite.config.deadline))
    except TimeoutError:
        raise Inconclusive("Foundry did not name the agent's version before the run's deadline") from None
    finally:
        connection.close()


def _unversioned(target: Target) -> AgentName | None:
    name = AgentName.parse(target.config.agent) if on_foundry(target) and target.config.agent else None
    return None if name is None or name.version else name


async def _pinned(target: Target, began_with: str, connection: Connection) -> Target:
    if (name := _unversioned(target)) is None:
        return target
    if began_with.startswith(f"{name.name}:"):
        return target.changed(agent=began_with)
    latest = await (await connection.project()).agent(name)
    return target.changed(agent=str(latest.name))
