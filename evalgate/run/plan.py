"""The plan: every case, on each of its targets, for each trial."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from evalgate.base.json_values import digest_of
from evalgate.base.outcome import now
from evalgate.base.records import (
    RULES_VERSION,
    BaselineInfo,
    JudgeInfo,
    Manifest,
    Origin,
    PlannedEval,
    RowTraits,
    Shard,
    Side,
    Turn,
)
from evalgate.base.redaction import Redactor
from evalgate.checks.check import Transcript
from evalgate.config.settings import Settings
from evalgate.gate.evidence import CaseKey
from evalgate.net.urls import host_of
from evalgate.suite.types import Case, Eval, Suite
from evalgate.targets.config import JudgeConfig
from evalgate.targets.target import Target
from evalgate.version import __version__


@dataclass(frozen=True, slots=True)
class Job:
    """One trial to carry out."""

    eval: Eval
    case: Case
    target: Target
    trial: int
    side: Side = "head"

    @property
    def key(self) -> CaseKey:
        return self.case.id, self.target.name

    def transcript(self, turns: Sequence[Turn], broken_off: Sequence[Sequence[Turn]] = ()) -> Transcript:
        system = self.case.system or self.target.config.system
        return Transcript(turns, self.case.row, system, broken_off, self.case.history)


def cases_in(suite: Suite, shard: Shard | None) -> Iterator[tuple[Eval, Case]]:
    every = ((eval_, case) for eval_ in suite.evals for case in eval_.cases)
    return (pair for position, pair in enumerate(every) if not shard or shard.holds(position))


def planned_jobs(suite: Suite, shard: Shard | None) -> list[Job]:
    return [
        Job(eval_, case, suite.targets[name], trial)
        for eval_, case in cases_in(suite, shard)
        for name in eval_.targets
        for trial in range(1, eval_.repeats + 1)
    ]


def bare_manifest(settings: Settings) -> Manifest:
    """All that is known of a run before its suite is loaded."""
    options = settings.options
    return Manifest(
        version=__version__,
        rules_version=RULES_VERSION,
        name=options.name,
        config=options.config_path.as_posix(),
        origin=settings.origin,
        started_at=now(),
        selection=options.selection,
        shard=options.shard,
        notes=settings.notes,
        trend=settings.trend,
    )


def manifest_for(suite: Suite, settings: Settings) -> Manifest:
    redactor = settings.console.redactor
    evals = tuple(_planned(eval_, redactor, private=suite.config.report.private) for eval_ in suite.evals)
    live = tuple(target.info(redactor) for target in suite.baseline_targets.values())
    baseline_origin = Origin(commit=settings.baseline_tree.commit if settings.baseline_tree else None)
    # Not where an eval stands in its file: moving it changes nothing that was measured.
    definitions = [[e.id, e.critical, e.targets, e.repeats, list(e.cases.items())] for e in evals]
    definitions += [[e.id, e.min_passes, bool(e.known_failure)] for e in evals if e.min_passes or e.known_failure]
    rows = (case for eval_ in suite.evals for case in eval_.cases if case.traits or case.skip)
    definitions += [
        [case.id, bool(case.skip), case.traits and [case.traits.tags, case.traits.critical]] for case in rows
    ]
    # Recorded answers are part of no case, yet a run with other ones is another run.
    recorded = (eval_ for eval_ in suite.evals if not all(suite.targets[n].protocol.calls_agent for n in eval_.targets))
    answers = [eval_.dataset.sha256 for eval_ in recorded if eval_.dataset]
    planned = {
        "config": suite.path.as_posix(),
        "records_baseline": suite.records_baseline,
        "private": suite.config.report.private,
        "suite_digest": digest_of([definitions, suite.gate.model_dump(exclude_defaults=True), *answers]),
        "imports_digest": digest_of(sorted({eval_.imports_digest for eval_ in suite.evals}))[:16],
        "evals": evals,
        "targets": tuple(target.info(redactor) for target in suite.targets.values()),
        "judges": judges_of(suite, settings),
        "gate": suite.gate,
        "touched_files": suite.touched_files,
        "sent_to_baseline": _sent_to_baseline(suite),
        "baseline": BaselineInfo(kind="live", targets=live, origin=baseline_origin) if live else None,
        "datasets": tuple(dict.fromkeys(eval_.dataset for eval_ in suite.evals if eval_.dataset)),
        "notes": tuple(map(redactor.text, (*settings.notes, *suite.notes))),
        "comment_template": suite.comment_template,
    }
    return bare_manifest(settings).model_copy(update=planned)


def _planned(eval_: Eval, redactor: Redactor, *, private: bool) -> PlannedEval:
    def shown(own: RowTraits) -> RowTraits:
        return own.model_copy(update={"description": None if private else redactor.value(own.description)})

    return PlannedEval(
        id=eval_.id,
        description=eval_.description,
        tags=eval_.tags,
        critical=eval_.critical,
        min_passes=eval_.min_passes,
        known_failure=eval_.known_failure,
        runs_whole=eval_.runs_whole,
        unloadable=eval_.load_fault is not None or eval_.unplanned,
        file=eval_.file.as_posix(),
        line=eval_.line,
        targets=eval_.targets,
        repeats=eval_.repeats,
        scores=tuple(dict.fromkeys(check.spec.score_name for check in eval_.distinct_checks if not eval_.skip)),
        cases={case.id: case.digest for case in eval_.cases},
        rows={case.id: shown(case.traits) for case in eval_.cases if case.traits},
    )


def _sent_to_baseline(suite: Suite) -> tuple[str, ...]:
    """A live baseline is another address under this run's own settings."""
    configs = [target.config for target in suite.baseline_targets.values() if not target.at_commit]
    return tuple(key for key in ("model", "system", "body") if any(getattr(config, key) for config in configs))


def judges_of(suite: Suite, settings: Settings) -> dict[str, JudgeInfo]:
    redactor, own, project = settings.console.redactor, suite.config.judge or JudgeConfig(), suite.config.foundry

    def info(model: str | None, url: str | None, *more: object) -> JudgeInfo:
        location = redactor.text(host_of(url or "") + urlsplit(url or "").path.rstrip("/"))
        named = model if model and "/deployments/" not in location else location
        return JudgeInfo(model=redactor.value(model), location=location, digest=digest_of([named, *more])[:16])

    judges = {}
    if suite.uses("judge") or any(eval_.scripted for eval_ in suite.evals):
        deployment = settings.options.judge_deployment or own.model or project.judge_deployment
        model, url = (own.model, own.url) if own.url else (deployment, project.endpoint)
        judges["judge"] = info(model, url, redactor.value(own.body), suite.judge_variables)
    if embeddings := suite.config.embeddings:
        judges["embeddings"] = info(embeddings.model, embeddings.url, redactor.value(embeddings.body))
    if suite.uses("evaluator"):
        judges["evaluator"] = info(project.judge_deployment, project.endpoint)
    return judges
