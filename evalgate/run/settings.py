"""All that the command line or the action hands to a run. The layers below get only the parts that they use."""

from dataclasses import field

from evalgate.base.frozen import frozen
from evalgate.base.manifest import Origin, TrendPoint
from evalgate.config.options import Options
from evalgate.config.runtime import Machine


@frozen
class Settings:
    options: Options
    machine: Machine
    origin: Origin = field(default_factory=Origin)
    notes: tuple[str, ...] = ()  # what the action wants a reviewer to read, such as why there is no baseline
    trend: tuple[TrendPoint, ...] = ()  # of the base branch, for a new baseline to carry forward
