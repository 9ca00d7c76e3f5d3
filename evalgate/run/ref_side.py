"""Brings up the side that `baseline-ref` names, before anything is paid for."""

from collections.abc import Mapping
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace

from evalgate.base.errors import Inconclusive, TryFailed
from evalgate.run.context import RunContext
from evalgate.run.server import running
from evalgate.targets.agent import Agent
from evalgate.targets.function_pool import host_command, next_answer


async def start_ref_side(run: RunContext, agents: Mapping[str, Agent], stack: AsyncExitStack) -> None:
    """Raises UsageError if it would run this commit's code. A side that is merely broken excuses nothing."""
    suite, tree = run.suite, run.settings.baseline_tree
    if tree is None or not suite.baseline_targets:
        return
    folder = next(iter(suite.baseline_targets.values())).folder
    if suite.baseline_server or any(target.config.command for target in suite.baseline_targets.values()):
        # What a program will import cannot be seen, but what the Python on the PATH would give it can.
        async with aclosing(replace(run.runtime, folder=folder).children(quiet=True)) as children:
            with suppress(OSError, TryFailed):
                await next_answer(await children.start(host_command(None, folder, "", str(tree.workspace))))
    for name, target in suite.baseline_targets.items():
        if target.protocol.runs_from_workspace:
            with suppress(Inconclusive):  # noted when it is first called
                await agents[name].wait_until_ready(run.seconds_left, in_container=run.settings.in_container)
    if suite.baseline_server:
        try:
            await stack.enter_async_context(
                running(suite.baseline_server, folder, run.settings, private=run.runtime.private)
            )
        except Inconclusive as error:
            run.note(f"The baseline's app did not start: {error}")
