"""The budget for trials beyond the planned ones."""

from evalgate.base.records import Manifest
from evalgate.gate.findings import Samples
from evalgate.gate.samples import Sample


def planned_cases(manifest: Manifest) -> int:
    return sum(len(planned.cases) * len(planned.targets) for planned in manifest.evals)


def budget_of(manifest: Manifest) -> int:
    """The most extra trials of a whole run, both sides counted."""
    chosen = manifest.gate.max_extra_trials
    return 1000 + 6 * planned_cases(manifest) if chosen is None else chosen


def extra_trials(samples: Samples) -> int:
    return sum(cost_of(sample, sample.fresh) for sample in samples.values() if sample.fresh)


def cost_of(sample: Sample, fresh: int) -> int:
    return 2 * fresh if sample.live else fresh
