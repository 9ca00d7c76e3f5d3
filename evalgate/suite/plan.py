"""The plan: every case, on each of its targets, for each trial."""

from urllib.parse import urlsplit

from evalgate.base.frozen import frozen
from evalgate.base.json_values import digest_of
from evalgate.base.manifest import Plan, PlannedEval, Shard
from evalgate.base.records import Fault, JudgeInfo, Side
from evalgate.base.redaction import Redactor
from evalgate.gate.evidence import CaseKey
from evalgate.net.urls import host_of
from evalgate.suite.types import Case, Eval, HostedModel, Suite
from evalgate.targets.config import JudgeConfig
from evalgate.targets.protocols.recorded import TRACE_COLUMN, UNKNOWN_INPUT
from evalgate.targets.target import Target


@frozen(slots=True)
class Trial:
    """One run of a case on a target. It takes several attempts if the first could not run."""

    eval: Eval
    case: Case
    target: Target
    number: int  # counted from 1
    side: Side = "head"

    @property
    def key(self) -> CaseKey:
        return self.case.id, self.target.name

    @property
    def system(self) -> str | None:
        return self.case.system or self.target.config.system

    @property
    def load_fault(self) -> Fault | None:
        """Why it cannot even begin."""
        row = self.case.row
        if self.target.calls_agent and TRACE_COLUMN in row and row.get("input") == UNKNOWN_INPUT:
            message = "the trace does not show what the user said, so there is nothing to send"
            return Fault(source="eval", category="eval_error", retryable=False, message=message)
        return self.eval.load_fault


def planned_trials(suite: Suite, shard: Shard | None) -> list[Trial]:
    trials = []
    cases = ((eval_, case) for eval_ in suite.evals for case in eval_.cases)
    for position, (eval_, case) in enumerate(cases):
        if shard and not shard.holds(position):
            continue
        for name in eval_.targets:
            for number in range(1, eval_.repeats + 1):
                trials.append(Trial(eval_, case, suite.targets[name], number))
    return trials


def plan_for(suite: Suite, shard: Shard | None, redactor: Redactor) -> Plan:
    """Baselines add themselves, and then `scrubbed_plan` makes it fit to be stored."""
    evals = tuple(planned_eval(eval_) for eval_ in suite.evals)
    return Plan(
        suite_digest=_suite_digest(suite, evals),
        imports_digest=digest_of(sorted({eval_.imports_digest for eval_ in suite.evals}))[:16],
        evals=evals,
        targets=tuple(target.info(redactor) for target in suite.targets.values()),
        judges=judges_of(suite, redactor),
        gate=suite.gate,
        selection=suite.selection,
        shard=shard,
        private=suite.config.report.private,
        is_baseline_run=suite.is_baseline_run,
        regraded=suite.regraded,
        touched_files=suite.touched_files,
    )


def _suite_digest(suite: Suite, evals: tuple[PlannedEval, ...]) -> str:
    """Of all that is measured, and not of where an eval stands in its file. Stored runs rest on this spelling."""
    definitions: list[object] = []
    for planned in evals:
        definitions.append(
            [planned.id, planned.critical, planned.targets, planned.repeats, list(planned.cases.items())]
        )
    for planned in evals:
        if planned.min_passes or planned.known_failure:
            definitions.append([planned.id, planned.min_passes, bool(planned.known_failure)])
    for eval_ in suite.evals:
        for case in eval_.cases:
            if case.traits:
                definitions.append([case.id, bool(case.skip), [case.traits.tags, case.traits.critical]])
            elif case.skip:
                definitions.append([case.id, True, None])
            if case.traits and case.traits.known_failure:
                definitions.append([case.id, "known_failure"])

    # Recorded answers are part of no case, yet a run with other ones is another run.
    recorded_answers = []
    for eval_ in suite.evals:
        if eval_.dataset and not all(suite.targets[name].calls_agent for name in eval_.targets):
            recorded_answers.append(eval_.dataset.sha256)
    return digest_of([definitions, suite.gate.model_dump(exclude_defaults=True), *recorded_answers])


def planned_eval(eval_: Eval) -> PlannedEval:
    rows = {case.id: case.traits for case in eval_.cases if case.traits}
    scores: tuple[str, ...] = ()
    if not eval_.skip:
        scores = tuple(dict.fromkeys(check.spec.score_name for check in eval_.distinct_checks))
    return PlannedEval(
        id=eval_.id,
        description=eval_.description,
        tags=eval_.tags,
        critical=eval_.critical,
        min_passes=eval_.min_passes,
        known_failure=eval_.known_failure,
        runs_whole=eval_.runs_whole,
        unloadable=eval_.load_fault is not None or eval_.undiscovered,
        file=eval_.file.as_posix(),
        line=eval_.line,
        targets=eval_.targets,
        repeats=eval_.repeats,
        scores=scores,
        cases={case.id: case.digest for case in eval_.cases},
        rows=rows,
        file_keys={case.id: case.file_keys for case in eval_.cases if case.file_keys},
    )


def judges_of(suite: Suite, redactor: Redactor) -> dict[str, JudgeInfo]:
    """The model behind each grader that has one."""
    judges = {}
    if suite.may_use_judge:
        judge = suite.config.judge or JudgeConfig()
        model = suite.hosted_models.get("judge", HostedModel(judge.model, judge.url))
        judges["judge"] = _judge_info(model, [redactor.value(judge.body), suite.judge_variables], redactor)
    if embeddings := suite.config.embeddings:
        model = HostedModel(embeddings.model, embeddings.url)
        judges["embeddings"] = _judge_info(model, [redactor.value(embeddings.body)], redactor)
    if "evaluator" in suite.hosted_models:
        judges["evaluator"] = _judge_info(suite.hosted_models["evaluator"], [], redactor)
    return judges


def _judge_info(model: HostedModel, settings: list[object], redactor: Redactor) -> JudgeInfo:
    url = model.url or ""
    location = redactor.text(host_of(url) + urlsplit(url).path.rstrip("/"))
    identity = model.name
    if not identity or "/deployments/" in location:  # then the address chooses the model
        identity = location
    return JudgeInfo(model=redactor.value(model.name), location=location, digest=digest_of([identity, *settings])[:16])
