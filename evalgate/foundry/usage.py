"""Whether a suite needs Foundry. Every run asks, so this imports nothing heavy."""

from evalgate.config.settings import Settings
from evalgate.suite.types import Suite
from evalgate.targets.target import Target


def on_foundry(target: Target) -> bool:
    return target.config.protocol == "foundry"


def judges_on_foundry(suite: Suite) -> bool:
    own_judge = suite.config.judge and suite.config.judge.url
    may_judge = suite.uses("judge") or any(eval_.scripted for eval_ in suite.evals)
    return suite.has_foundry_project and not own_judge and may_judge


def uses_foundry(suite: Suite, settings: Settings) -> bool:
    calls_it = not settings.calls_no_agent and any(map(on_foundry, suite.targets.values()))
    return calls_it or suite.uses("evaluator") or judges_on_foundry(suite)
