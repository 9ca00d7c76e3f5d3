"""Whether a suite needs Foundry. Every run asks, so this imports nothing heavy."""

from evalgate.suite.types import Suite
from evalgate.targets.target import Target


def on_foundry(target: Target) -> bool:
    return target.config.protocol == "foundry"


def judges_on_foundry(suite: Suite) -> bool:
    if suite.config.judge and suite.config.judge.url:
        return False
    return suite.has_foundry_project and suite.may_use_judge


def uses_foundry(suite: Suite) -> bool:
    calls_foundry_target = suite.file.calls_agent and any(map(on_foundry, suite.targets.values()))
    return calls_foundry_target or suite.uses("evaluator") or judges_on_foundry(suite)
