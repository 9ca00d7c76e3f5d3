"""Which baselines the options ask for."""

from evalgate.base.tree import Tree
from evalgate.baseline.baseline import Baseline
from evalgate.baseline.live import LiveBaseline, named_deployment
from evalgate.config.options import Options
from evalgate.config.runtime import Machine
from evalgate.suite.types import Suite


def baselines_for(suite: Suite, options: Options, machine: Machine, tree: Tree | None) -> list[Baseline]:
    """A live one comes first. `tree` holds the files of `baseline-ref`. Raises UsageError."""
    live = deployment_for(suite, options, machine)
    if tree:
        from evalgate.baseline.ref import ref_baseline

        live = ref_baseline(suite, tree, options, machine, live)
    baselines: list[Baseline] = [live] if live else []
    if options.baseline:
        from evalgate.baseline.stored import StoredBaseline

        baselines.append(StoredBaseline(folder=options.baseline, out=options.out_path, advisory=is_deployed(live)))
    return baselines


def deployment_for(suite: Suite, options: Options, machine: Machine) -> LiveBaseline | None:
    if options.baseline_url or options.baseline_agent:
        return named_deployment(suite, options, machine.console.redactor)
    return None


def is_deployed(live: LiveBaseline | None) -> bool:
    """Whether it is at an address, which may turn out to be the one under test."""
    return live is not None and any(target.tree is None for target in live.targets.values())
