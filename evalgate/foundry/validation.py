"""Finds, offline, what Foundry could not run or what could never fail there."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from evalgate.base.errors import UsageError, suggest
from evalgate.base.json_values import canonical_json
from evalgate.base.limits import MIB
from evalgate.base.records import ToolCall, Turn
from evalgate.checks.check import Check, Ungradable
from evalgate.config.settings import Settings
from evalgate.config.yaml_source import Document
from evalgate.foundry import bounds
from evalgate.foundry.batches import ROW_BYTES
from evalgate.foundry.catalog import BUILT_IN, PREFIX, Evaluator, evaluator_of, listed
from evalgate.foundry.inputs import EvaluatorInputs
from evalgate.foundry.usage import judges_on_foundry, on_foundry
from evalgate.net.urls import LOOPBACK, checked_url
from evalgate.run.plan import Job
from evalgate.suite.lint import unreported
from evalgate.suite.schema import FoundryConfig
from evalgate.suite.types import Case, Eval, Suite
from evalgate.targets.protocols.foundry import AgentName
from evalgate.targets.target import Target

_ENDPOINT_VARIABLES = ("AZURE_AI_FOUNDRY_PROJECT_ENDPOINT", "AZURE_AI_PROJECT_ENDPOINT", "FOUNDRY_PROJECT_ENDPOINT")
_JUDGE_VARIABLES = ("AZURE_OPENAI_DEPLOYMENT", "AZURE_AI_MODEL_DEPLOYMENT_NAME")
_ENDPOINT_FORM = "https://<account>.services.ai.azure.com/api/projects/<project>"
_NO_JUDGE = (
    "needs a model deployment to judge with. Set `foundry.judge_deployment`, pass `--judge-deployment`, "
    f"or set {_JUDGE_VARIABLES[0]}"
)


def validated(suite: Suite, settings: Settings, document: Document) -> Suite:
    """The suite with its project and judge filled in. Raises UsageError with all mistakes at once."""
    config = _completed(suite.config.foundry, settings.environ)
    suite = replace(suite, config=suite.config.model_copy(update={"foundry": config}))
    problems = [f"{document.where(('foundry', 'endpoint'))}: {each}." for each in _endpoint_mistakes(config.endpoint)]
    problems += _baseline_mistakes(suite)
    problems += _unknown_evaluators(suite)
    for eval_ in suite.evals:
        problems += _beyond_the_cloud(eval_, suite)
    problems += mistakes(suite, {})
    flaws = [*check_flaws(suite, {}), *(f"{document.where(at)}: {flaw}." for at, flaw in threshold_flaws(suite, {}))]
    # Another tool accepted these, and the file is to run as it is.
    if problems := list(dict.fromkeys(problems if document.imported else [*problems, *flaws])):
        raise UsageError(*problems)
    return replace(suite, notes=(*suite.notes, *flaws))


def evaluator_checks(suite: Suite) -> Iterator[tuple[Eval, Check]]:
    return ((eval_, check) for eval_ in suite.evals for check in eval_.distinct_checks if check.spec.kind == "foundry")


def mistakes(suite: Suite, defined: Mapping[str, Evaluator]) -> Iterator[str]:
    """The needs of an evaluator that our catalog lacks are known only once `defined` has been read."""
    has_judge = suite.config.foundry.judge_deployment
    for eval_, check in evaluator_checks(suite):
        where, evaluator = f"{eval_.file}:{check.line}", evaluator_of(check, defined)
        yield from (f"{where}: {mistake}." for mistake in bounds.parameter_mistakes(check, evaluator))
        if evaluator.judge_key and not (has_judge or {"deployment_name", "model"} & set(check.arguments or ())):
            yield f"{suite.path}: a Foundry evaluator {_NO_JUDGE}."
        for target in (suite.targets[name] for name in eval_.targets):
            if evaluator.reads == "tools" and (cause := _without_tools(target)):
                yield f"{where}: `{evaluator.name}` grades the agent's tool calls, but target `{target.name}` {cause}."
    for eval_ in suite.evals:
        yield from _unmappable(eval_, suite, defined)
    own_judge = suite.config.judge and suite.config.judge.model
    if judges_on_foundry(suite) and suite.uses("judge") and not (has_judge or own_judge):
        yield f"{suite.path}: the judge {_NO_JUDGE}."


def check_flaws(suite: Suite, defined: Mapping[str, Evaluator]) -> Iterator[str]:
    for eval_, check in evaluator_checks(suite):
        for flaw in bounds.check_flaws(check, evaluator_of(check, defined)):
            yield f"{eval_.file}:{check.line}: {flaw}."


def threshold_flaws(suite: Suite, defined: Mapping[str, Evaluator]) -> Iterator[tuple[tuple[str, ...], str]]:
    for threshold in suite.gate.thresholds:
        at = ("gate", "thresholds", threshold.metric)
        checks = (check for _, check in evaluator_checks(suite) if check.spec.score_name == threshold.metric)
        scales = {str(scale): scale for scale in (evaluator_of(check, defined).scale for check in checks)}
        if len(scales) > 1:
            yield at, f"`{threshold.metric}` would be a mean of different scales. Give each evaluator its own `name`"
        elif scales and (flaw := bounds.threshold_flaw(threshold, *scales.values())):
            yield at, flaw


def _completed(config: FoundryConfig, environ: Mapping[str, str]) -> FoundryConfig:
    def first_set(own: str | None, variables: tuple[str, ...]) -> str | None:
        texts = (own or "", *(environ.get(name, "") for name in variables))
        return next(filter(None, map(str.strip, texts)), None)

    endpoint = first_set(config.endpoint, _ENDPOINT_VARIABLES)
    judge = first_set(config.judge_deployment, _JUDGE_VARIABLES)
    return config.model_copy(update={"endpoint": endpoint and endpoint.rstrip("/"), "judge_deployment": judge})


def _endpoint_mistakes(endpoint: str | None) -> Iterator[str]:
    if endpoint is None:
        ways = f"Set `foundry.endpoint`, pass `--foundry-endpoint`, or set {_ENDPOINT_VARIABLES[0]}"
        yield f"no Foundry project is named. {ways}"
        return
    try:
        url = urlsplit(checked_url(endpoint))
    except ValueError:
        yield f"the Foundry endpoint is not a URL. Write it as {_ENDPOINT_FORM}"
        return
    if url.scheme == "http" and url.hostname not in LOOPBACK:
        yield "the Foundry endpoint starts `http://`, which would send the token unencrypted. Use `https://`"
    elif (
        url.query or url.username or ((url.hostname or "").endswith(".azure.com") and "/api/projects/" not in url.path)
    ):
        yield f"the Foundry endpoint is not a project's. Write it as {_ENDPOINT_FORM}"


def _baseline_mistakes(suite: Suite) -> Iterator[str]:
    for target in suite.baseline_targets.values():
        try:
            if on_foundry(target):
                AgentName.parse(target.config.agent or "")
        except ValueError as error:
            yield f"`baseline-agent`: {error}."


def _unknown_evaluators(suite: Suite) -> Iterator[str]:
    for eval_, check in evaluator_checks(suite):
        name = check.expected
        bare = name.removeprefix(PREFIX)
        # The project may know any other name, but one that is a letter or two off is a slip.
        near = [] if listed(name) else difflib.get_close_matches(bare.lower(), BUILT_IN, n=1, cutoff=0.85)
        if near and near[0] not in name and check.inputs is None:
            own = " If your project has it, give it `inputs`."
            yield f"{eval_.file}:{check.line}: there is no built-in evaluator `{name}`. {suggest(bare, BUILT_IN)}{own}"


def _beyond_the_cloud(eval_: Eval, suite: Suite) -> Iterator[str]:
    if eval_.skip or not any(suite.targets[name].in_cloud for name in eval_.targets):
        return
    causes = (f"case `{case.id}` {cause}" for case in eval_.cases if (cause := _not_carried(case)))
    if eval_.setup or eval_.teardown:
        causes = (f"eval `{eval_.id}` has `{key}`" for key in ("setup", "teardown") if getattr(eval_, key))
    if cause := f"eval `{eval_.id}` is in Python" if eval_.scripted else next(causes, None):
        yield f"{eval_.where}: a cloud run sends one message a case, but {cause}. Use `execution: direct`."


def _not_carried(case: Case) -> str | None:
    if len(case.steps) > 1:
        return f"has {len(case.steps)} turns"
    if case.history or case.simulation:
        return f"has `{'history' if case.history else 'simulate'}`"
    if any(step.tool_results for step in case.steps):
        return "has `tool_results`"
    if any(len(canonical_json(step.message)) > ROW_BYTES for step in case.steps):
        return f"is above Foundry's limit of {ROW_BYTES // MIB} MB a row"
    return None


def _without_tools(target: Target) -> str | None:
    if target.in_cloud and not target.config.agent:
        return "is a model, which has no tools in a cloud run. Test an agent, or remove the check"
    return unreported(target, "tools")


def _unmappable(eval_: Eval, suite: Suite, defined: Mapping[str, Evaluator]) -> Iterator[str]:
    cases: dict[tuple[int | None, str], list[str]] = defaultdict(list)
    settled = {id(check.spec): check for check in eval_.distinct_checks}
    for case in eval_.cases:
        for turn, check in (pair for pair in case.checks() if pair[1].spec.kind == "foundry"):
            other = settled[id(check.spec)]
            if (check.expected, check.arguments) != (other.expected, other.arguments):
                cases[check.line, "an evaluator and its `with` cannot vary by row. Use `inputs`"].append(case.id)
            jobs = (Job(eval_, case, suite.targets[name], 1) for name in eval_.targets)
            causes = (_cause(check, _expected(job, turn, evaluator_of(check, defined)), defined) for job in jobs)
            if cause := next(filter(None, causes), None):
                cases[check.line, cause].append(case.id)
    for (line, cause), ids in cases.items():
        yield f"{eval_.file}:{line}: case `{ids[0]}`{f' and {len(ids) - 1:,} more' if ids[1:] else ''}: {cause}."


def _expected(job: Job, turn: int, evaluator: Evaluator) -> EvaluatorInputs:
    """What there may be to score, as far as the target's settings tell."""
    target = job.target
    if target.in_cloud and not evaluator.reads_columns:
        return EvaluatorInputs(job, job.transcript(()), turn)
    calls = None if unreported(target, "tools") else (ToolCall(name="some", result="some"),)
    tools = [{"name": "some"}] if on_foundry(target) and target.config.agent else None
    answer = Turn(message="", tool_calls=calls, context=target.config.context, tools=tools)
    turns = [answer.model_copy(update={"message": step.message}) for step in job.case.steps]
    return EvaluatorInputs(job, job.transcript(turns), turn)


def _cause(check: Check, inputs: EvaluatorInputs, defined: Mapping[str, Evaluator]) -> str | None:
    evaluator = evaluator_of(check, defined)
    if inputs.is_conversation(check) and not evaluator.whole_conversations:
        return f"`{evaluator.name}` scores one turn, not a whole conversation. Remove `scope`"
    try:
        inputs.sources(check, evaluator, "")
    except Ungradable as missing:
        return str(missing)
    return None
