"""The options of a run, declared once for the command line and the action's inputs."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields
from pathlib import Path
from typing import Any, Literal

from evalgate.base import limits
from evalgate.base.errors import Problem, UsageError
from evalgate.base.frozen import frozen
from evalgate.base.manifest import Selection, Shard

DEFAULT_CONFIG = Path("evalgate.yml")
DEFAULT_OUT = Path("evalgate-results")
_LIVE_BASELINE_FLAGS = ("baseline-url", "baseline-agent", "baseline-ref")


@frozen
class Flag:
    help: str
    metavar: str | None
    parse: Callable[[str], object]
    shape: Literal["one", "many", "switch"]


def _whole_number(least: int) -> Callable[[str], int]:
    wanted = f"a whole number of at least {least}"
    if least:
        wanted += ", or nothing would run"

    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < least:
            raise ValueError(wanted)
        return int(text)

    return parse


def _positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ValueError("a number above 0")
    return number


def parse_boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError("true or false")
    return text.lower() == "true"


def _suite_name(text: str) -> str:
    # The name becomes part of a folder, an artifact, a status and a comment's marker.
    if not re.fullmatch(r"\w[\w .-]{0,59}", text):
        raise ValueError("at most 60 letters, digits, spaces, dots, hyphens and underscores")
    return text


def _shard(text: str) -> Shard:
    match = re.fullmatch(r"([0-9]{1,4}) */ *([0-9]{1,4})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError("I/N with I from 1 to N, such as 2/4")
    return Shard(index=int(match[1]), count=int(match[2]))


def _one(metavar: str, help: str, parse: Callable[[str], object] = str) -> Any:
    return field(default=None, metadata={"flag": Flag(help, metavar, parse, "one")})


def _many(metavar: str, help: str) -> Any:
    return field(default=(), metadata={"flag": Flag(help, metavar, str, "many")})


def _switch(help: str) -> Any:
    return field(default=None, metadata={"flag": Flag(help, None, parse_boolean, "switch")})


@frozen
class Options:
    """What the user asked for. None is unset, which leaves the choice to the config file."""

    config: Path | None = _one("FILE", "The config file. Default: evalgate.yml.", Path)
    out: Path | None = _one("DIR", "The output folder. Default: evalgate-results[/NAME].", Path)
    name: str | None = _one("NAME", "The suite's name, where a repository has several.", _suite_name)
    url: tuple[str, ...] = _many("URL", "The agent's URL. With several HTTP targets: TARGET=URL.")
    filter: tuple[str, ...] = _many("TEXT", "Run only the cases whose id is, or else contains, any of these texts.")
    tag: tuple[str, ...] = _many("TAG", "Run only the cases with any of these tags.")
    target: tuple[str, ...] = _many("NAME", "Run only on these of the config's targets.")
    failed: bool | None = _switch("Run only the cases that failed or could not run in the output folder's last run.")
    strict: bool | None = _switch("Let soft checks fail the gate too.")
    concurrency: int | None = _one("N", "Cases in flight at once. Default: 8.", _whole_number(1))
    timeout: float | None = _one("SECONDS", "The limit for one whole attempt. Default: 120.", _positive)
    retries: int | None = _one("N", "Retries of a case that could not run. Default: 2.", _whole_number(0))
    repeats: int | None = _one("N", "Trials of each case. Default: 1.", _whole_number(1))
    deadline: float | None = _one("SECONDS", "The limit for the whole run. Default: 3600.", _positive)
    max_calls: int | None = _one("N", "Stop as inconclusive after this many calls.", _whole_number(1))
    max_cost: float | None = _one("USD", "Stop as inconclusive once this much is spent.", _positive)
    agent: str | None = _one("NAME:VERSION", "The Foundry agent to test.")
    foundry_endpoint: str | None = _one("URL", "The Foundry project's endpoint.")
    judge_deployment: str | None = _one("NAME", "The Foundry model deployment that judges.")
    baseline_url: tuple[str, ...] = _many("URL", "Compare with the agent that is live at this URL.")
    baseline_agent: str | None = _one("NAME:VERSION", "Compare with this Foundry agent.")
    baseline_ref: str | None = _one("REF", "Compare with the agent and evals as this git ref has them.")
    baseline: Path | None = _one(
        "DIR", "Compare with an earlier run's output folder, alone or beside a live baseline.", Path
    )
    shard: Shard | None = _one("I/N", "Run this share of the cases, for a later merge.", _shard)
    resume: bool | None = _switch("Keep the records in the output folder and run only what is missing.")
    regrade: Path | None = _one("DIR", "Grade the conversations stored there again, and call no agent.", Path)
    no_private: bool = False  # only the command line has it, since a workflow's artifacts are for others to read

    @property
    def config_path(self) -> Path:
        return self.config or DEFAULT_CONFIG

    @property
    def out_path(self) -> Path:
        return self.out or DEFAULT_OUT / (self.name or "")

    @property
    def names_live_baseline(self) -> bool:
        return bool(self.baseline_url or self.baseline_agent or self.baseline_ref)

    @property
    def selection(self) -> Selection:
        filters = {text for text in self.filter if text}
        return Selection(
            filter="\n".join(sorted(filters)) or None,
            tags=tuple(sorted(set(self.tag))),
            targets=tuple(sorted(set(self.target))),
            failed=bool(self.failed),
        )


FLAGS: Mapping[str, Flag] = {
    item.name.replace("_", "-"): item.metadata["flag"] for item in fields(Options) if item.metadata
}


def parse_options(given: Mapping[str, Sequence[str]], label: str) -> Options:
    """Build Options from each flag's texts. `label` words a name in errors: "--{}" or "input `{}`"."""
    values: dict[str, Any] = {}
    problems = []
    for name, texts in given.items():
        if not texts:
            continue
        try:
            values[name.replace("-", "_")] = _parse_flag(name, texts)
        except ValueError as wanted:
            problems.append(Problem(f"{label.format(name)} is `{texts[-1]}`, but must be {wanted}"))
    options = Options(**values)

    baselines = [label.format(name) for name in _LIVE_BASELINE_FLAGS if given.get(name)]
    if options.baseline_url and options.baseline_agent:
        problems.append(Problem(f"{' and '.join(baselines[:2])} each name a live baseline", "Keep one"))
    if options.resume and options.baseline and options.baseline.resolve() == options.out_path.resolve():
        cause = f"{label.format('baseline')} names the output folder, so a resumed run would be compared with itself"
        advice = f"Name the earlier run's folder, such as {options.out_path / 'previous' / '1'}"
        problems.append(Problem(cause, advice))
    if options.regrade and options.names_live_baseline:
        problems.append(Problem(f"{label.format('regrade')} calls no agent, but {baselines[0]} would", "Keep one"))
    if options.failed and options.resume:
        cause = f"{label.format('failed')} starts a new run, and {label.format('resume')} does not"
        problems.append(Problem(cause, "Keep one"))
    if options.repeats and options.repeats > limits.REPEATS:
        problems.append(Problem(f"{label.format('repeats')} is above the limit of {limits.REPEATS:,}", "Lower it"))
    if problems:
        raise UsageError.of(problems)
    return options


def _parse_flag(name: str, texts: Sequence[str]) -> object:
    """The value of a flag that was given once or more. Raises ValueError, which says what is wanted."""
    flag = FLAGS[name]
    values = tuple(flag.parse(text.strip()) for text in texts)
    if flag.shape == "many":
        return values
    if name.endswith("agent") and all("=" in text for text in texts):  # TARGET=AGENT, once for each target
        return ",".join(texts)
    return values[-1]
