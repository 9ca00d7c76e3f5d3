"""What can be told of an external suite before it runs."""

import os
from collections.abc import Collection
from dataclasses import replace

from evalgate.base.errors import NEEDS_HOST_ACTION, UsageError
from evalgate.config.runtime import Machine
from evalgate.producers.external.producer import TOOLS
from evalgate.producers.external.tool import find_program
from evalgate.suite.external import URL_VARIABLE, reads_url
from evalgate.suite.types import Suite


def require_tools(suite: Suite, machine: Machine) -> None:
    for eval_ in suite.external_suites:
        assert eval_.external
        program = TOOLS[eval_.external.tool].program
        folder = suite.path.parent / eval_.external.folder
        if program and not find_program(program, folder, machine.environ.get("PATH", os.defpath)):
            cause = f"eval `{eval_.id}` needs `{program}`, which is neither in `node_modules/.bin` nor on PATH"
            advice = NEEDS_HOST_ACTION if machine.in_container else "Install it first, or activate its environment"
            raise UsageError(cause, advice, where=eval_.where)


def wants_a_url(suite: Suite, machine: Machine) -> bool:
    """A config with no target waits for a preview only if its tests read one."""
    if not any(target.placeholder_for_tools for target in suite.targets.values()):
        return True
    if machine.environ.get(URL_VARIABLE):
        return False
    return any(reads_url(eval_) for eval_ in suite.external_suites)


def with_urls_checked(suite: Suite, live_baselines: Collection[str]) -> Suite:
    """A suite that ignores the URL is the same on both sides, and so would excuse all its own failures."""
    notes = []
    reason = f"none of its files names `{URL_VARIABLE}`"
    for eval_ in suite.external_suites:
        has_live_baseline = any(name in live_baselines for name in eval_.targets)
        is_given_a_url = has_live_baseline or any(suite.targets[name].config.url for name in eval_.targets)
        if not is_given_a_url or reads_url(eval_):
            continue
        if has_live_baseline:
            cause = f"a live baseline cannot work for eval `{eval_.id}`: {reason}, so both sides would be the same"
            advice = "Read the agent's address from that variable, or use a stored baseline"
            raise UsageError(cause, advice, where=eval_.where)
        notes.append(f"Eval `{eval_.id}` may not have tested the target's URL, since {reason}.")
    return replace(suite, notes=(*suite.notes, *notes))
