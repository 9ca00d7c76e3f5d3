"""Finds, offline, what Foundry could not run (a mistake) or what could never pass or fail there (a flaw)."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from evalgate.base.errors import Problem, UsageError, suggest
from evalgate.base.json_values import canonical_json
from evalgate.base.limits import MIB
from evalgate.base.outcome import Transcript
from evalgate.base.records import ToolCall, Turn
from evalgate.base.text import with_full_stop
from evalgate.checks.check import Check, GraderName
from evalgate.foundry import bounds
from evalgate.foundry.batches import ROW_BYTES
from evalgate.foundry.catalog import BUILT_IN, PREFIX, Evaluator, built_in_evaluator, evaluator_of, names_judge
from evalgate.foundry.inputs import EvaluatorInputs, MissingInput
from evalgate.foundry.usage import judges_on_foundry, on_foundry
from evalgate.net.urls import LOOPBACK, checked_url
from evalgate.suite.lint import unreported
from evalgate.suite.plan import Trial
from evalgate.suite.schema import FoundryConfig
from evalgate.suite.types import Case, Eval, HostedModel, Suite
from evalgate.targets.config import JudgeConfig
from evalgate.targets.target import Target

_ENDPOINT_VARIABLES = ("AZURE_AI_FOUNDRY_PROJECT_ENDPOINT", "AZURE_AI_PROJECT_ENDPOINT", "FOUNDRY_PROJECT_ENDPOINT")
_JUDGE_VARIABLES = ("AZURE_OPENAI_DEPLOYMENT", "AZURE_AI_MODEL_DEPLOYMENT_NAME")
_ENDPOINT_FORM = "https://<account>.services.ai.azure.com/api/projects/<project>"
_NEEDS_JUDGE = "needs a model deployment to judge with"
_JUDGE_ADVICE = f"Set `foundry.judge_deployment`, pass `--judge-deployment`, or set {_JUDGE_VARIABLES[0]}"
_VARIES_BY_ROW = Problem("an evaluator and its `with` cannot vary by row", "Use `inputs`")


def validate_suite(suite: Suite, judge_flag: str | None, environ: Mapping[str, str]) -> Suite:
    """The suite with its project and judge filled in. Raises UsageError with all mistakes at once."""
    document = suite.file.document
    config = _with_environment(suite.config.foundry, environ)
    suite = replace(suite, config=suite.config.model_copy(update={"foundry": config}))

    problems = []
    if mistake := _endpoint_mistake(config.endpoint, document.where(("foundry", "endpoint"))):
        problems.append(mistake)
    problems += _misspelt_evaluators(suite)
    problems += _cloud_run_mistakes(suite)
    problems += _unenforceable_cost_cap(suite)
    problems += mistakes(suite, {})
    flaws = [*check_flaws(suite, {}), *threshold_flaws(suite, {})]
    if not document.imported:  # otherwise another tool accepted these, and the file is to run as it is
        problems += flaws
    if problems:
        raise UsageError.of(dict.fromkeys(problems))
    notes = [with_full_stop(str(flaw)) for flaw in flaws]
    return replace(suite, hosted_models=_hosted_models(suite, judge_flag), notes=(*suite.notes, *notes))


def _hosted_models(suite: Suite, judge_flag: str | None) -> dict[GraderName, HostedModel]:
    project = suite.config.foundry
    judge = suite.config.judge or JudgeConfig()
    models: dict[GraderName, HostedModel] = {}
    if judges_on_foundry(suite):
        models["judge"] = HostedModel(judge_flag or judge.model or project.judge_deployment, project.endpoint)
    if suite.uses("evaluator"):
        models["evaluator"] = HostedModel(project.judge_deployment, project.endpoint)
    return models


def _unenforceable_cost_cap(suite: Suite) -> Iterator[Problem]:
    if not suite.config.max_cost:
        return
    causes = []
    if suite.file.calls_agent and any(target.in_cloud for target in suite.called_targets.values()):
        causes.append("a cloud run tells its cost only when it has ended")
    for _, check in evaluator_checks(suite):
        evaluator = evaluator_of(check, {})
        if evaluator.judge_key or evaluator.finds_harm or evaluator.family == "custom":
            causes.append(f"Foundry's evaluator `{evaluator.name}` reports no cost")
    if causes:
        yield Problem(f"`max_cost` cannot be enforced, since {causes[0]}", "Use `max_calls` instead", suite.path)


def evaluator_checks(suite: Suite) -> Iterator[tuple[Eval, Check]]:
    for eval_ in suite.evals:
        for check in eval_.distinct_checks:
            if check.spec.type.grader == "evaluator":
                yield eval_, check


def mistakes(suite: Suite, defined: Mapping[str, Evaluator]) -> Iterator[Problem]:
    """What keeps an evaluator or the judge from running.

    The needs of an evaluator that our catalog lacks are known only once `defined` has been read from the project.
    """
    has_deployment = bool(suite.config.foundry.judge_deployment)
    for eval_, check in evaluator_checks(suite):
        where = f"{eval_.file}:{check.line}"
        evaluator = evaluator_of(check, defined)
        yield from bounds.parameter_mistakes(check, evaluator, where)
        if evaluator.judge_key and not (has_deployment or names_judge(check)):
            yield Problem(f"a Foundry evaluator {_NEEDS_JUDGE}", _JUDGE_ADVICE, suite.path)
        for name in eval_.targets:
            if mistake := _tool_calls_mistake(evaluator, suite.targets[name], where):
                yield mistake
    for eval_ in suite.evals:
        yield from _case_mistakes(eval_, suite, defined)
    judge = suite.config.judge or JudgeConfig()
    if judges_on_foundry(suite) and suite.uses("judge") and not (has_deployment or judge.model):
        yield Problem(f"the judge {_NEEDS_JUDGE}", _JUDGE_ADVICE, suite.path)


def check_flaws(suite: Suite, defined: Mapping[str, Evaluator]) -> Iterator[Problem]:
    for eval_, check in evaluator_checks(suite):
        if flaw := bounds.check_flaw(check, evaluator_of(check, defined), f"{eval_.file}:{check.line}"):
            yield flaw


def threshold_flaws(suite: Suite, defined: Mapping[str, Evaluator]) -> Iterator[Problem]:
    for threshold in suite.gate.thresholds:
        where = suite.file.document.where(("gate", "thresholds", threshold.metric))
        checks = [check for _, check in evaluator_checks(suite) if check.spec.score_name == threshold.metric]
        if not checks:
            continue
        scales = [evaluator_of(check, defined).scale for check in checks]
        if len({str(scale) for scale in scales}) > 1:  # by their text, which leaves the pass mark out
            cause = f"`{threshold.metric}` would be a mean of different scales"
            yield Problem(cause, "Give each evaluator its own `name`", where)
        elif flaw := bounds.threshold_flaw(threshold, scales[-1], where):
            yield flaw


def _with_environment(config: FoundryConfig, environ: Mapping[str, str]) -> FoundryConfig:
    """The config, with the endpoint and the judge that it leaves out taken from Azure's usual variables."""
    endpoint = _first_set(config.endpoint, _ENDPOINT_VARIABLES, environ)
    if endpoint:
        endpoint = endpoint.rstrip("/")
    judge = _first_set(config.judge_deployment, _JUDGE_VARIABLES, environ)
    return config.model_copy(update={"endpoint": endpoint, "judge_deployment": judge})


def _first_set(configured: str | None, variables: tuple[str, ...], environ: Mapping[str, str]) -> str | None:
    for value in (configured, *map(environ.get, variables)):
        if value and value.strip():
            return value.strip()
    return None


def _endpoint_mistake(endpoint: str | None, where: str) -> Problem | None:
    if endpoint is None:
        advice = f"Set `foundry.endpoint`, pass `--foundry-endpoint`, or set {_ENDPOINT_VARIABLES[0]}"
        return Problem("no Foundry project is named", advice, where)
    try:
        url = urlsplit(checked_url(endpoint))
    except ValueError:
        return Problem("the Foundry endpoint is not a URL", f"Write it as {_ENDPOINT_FORM}", where)
    if url.scheme == "http" and url.hostname not in LOOPBACK:
        cause = "the Foundry endpoint starts `http://`, which would send the token unencrypted"
        return Problem(cause, "Use `https://`", where)
    is_azure = (url.hostname or "").endswith(".azure.com")
    if url.query or url.username or (is_azure and "/api/projects/" not in url.path):
        return Problem("the Foundry endpoint is not a project's", f"Write it as {_ENDPOINT_FORM}", where)
    return None


def _misspelt_evaluators(suite: Suite) -> Iterator[Problem]:
    for eval_, check in evaluator_checks(suite):
        name = check.expected
        if built_in_evaluator(name) or check.inputs is not None:
            continue
        bare_name = name.removeprefix(PREFIX)
        # The project may know any other name, but one that is a letter or two off is a slip.
        nearest = difflib.get_close_matches(bare_name.lower(), BUILT_IN, n=1, cutoff=0.85)
        if nearest and nearest[0] not in name:
            advice = f"{suggest(bare_name, BUILT_IN)} If your project has it, give it `inputs`"
            yield Problem(f"there is no built-in evaluator `{name}`", advice, f"{eval_.file}:{check.line}")


def _cloud_run_mistakes(suite: Suite) -> Iterator[Problem]:
    for eval_ in suite.evals:
        if eval_.skip or not any(suite.targets[name].in_cloud for name in eval_.targets):
            continue
        if reason := _why_eval_needs_direct(eval_):
            yield Problem(f"a cloud run sends one message a case, but {reason}", "Use `execution: direct`", eval_.where)


def _why_eval_needs_direct(eval_: Eval) -> str | None:
    if eval_.script:
        return f"eval `{eval_.id}` is in Python"
    if eval_.setup:
        return f"eval `{eval_.id}` has `setup`"
    if eval_.teardown:
        return f"eval `{eval_.id}` has `teardown`"
    for case in eval_.cases:
        if reason := _why_case_needs_direct(case):
            return f"case `{case.id}` {reason}"
    return None


def _why_case_needs_direct(case: Case) -> str | None:
    if len(case.steps) > 1:
        return f"has {len(case.steps)} turns"
    if case.history:
        return "has `history`"
    if case.files:
        return "has a file"
    if case.simulation:
        return "has `simulate`"
    if any(step.tool_results for step in case.steps):
        return "has `tool_results`"
    if any(len(canonical_json(step.message)) > ROW_BYTES for step in case.steps):
        return f"is above Foundry's limit of {ROW_BYTES // MIB} MB a row"
    return None


def _tool_calls_mistake(evaluator: Evaluator, target: Target, where: str) -> Problem | None:
    if evaluator.reads != "tools":
        return None
    subject = f"`{evaluator.name}` grades the agent's tool calls, but target `{target.name}`"
    if target.in_cloud and not target.config.agent:
        cause = f"{subject} is a model, which has no tools in a cloud run"
        return Problem(cause, "Test an agent, or remove the check", where)
    if lack := unreported(target, "tools"):
        return Problem(f"{subject} {lack.cause}", lack.advice, where)
    return None


def _case_mistakes(eval_: Eval, suite: Suite, defined: Mapping[str, Evaluator]) -> Iterator[Problem]:
    """What keeps an evaluator from scoring a case. The cases that share a mistake are reported together."""
    case_ids: dict[tuple[int | None, Problem], list[str]] = defaultdict(list)  # by the check's line and the mistake
    samples = {id(check.spec): check for check in eval_.distinct_checks}
    for case in eval_.cases:
        for turn, check in case.checks():
            if check.spec.type.grader != "evaluator":
                continue
            sample = samples[id(check.spec)]
            if (check.expected, check.arguments) != (sample.expected, sample.arguments):
                case_ids[check.line, _VARIES_BY_ROW].append(case.id)
            evaluator = evaluator_of(check, defined)
            for name in eval_.targets:
                inputs = _expected_inputs(Trial(eval_, case, suite.targets[name], 1), turn, evaluator)
                if mistake := _input_mistake(check, evaluator, inputs):
                    case_ids[check.line, mistake].append(case.id)
                    break

    for (line, mistake), ids in case_ids.items():
        cases = f"case `{ids[0]}`"
        if len(ids) > 1:
            cases += f" and {len(ids) - 1:,} more"
        yield Problem(f"{cases}: {mistake.cause}", mistake.advice, f"{eval_.file}:{line}")


def _expected_inputs(trial: Trial, turn: int, evaluator: Evaluator) -> EvaluatorInputs:
    """What there may be to score, as far as the target's settings tell."""
    target = trial.target
    if target.in_cloud and not evaluator.reads_columns:
        return EvaluatorInputs(trial, Transcript(()), turn)
    calls = None
    if not unreported(target, "tools"):
        calls = (ToolCall(name="some", result="some"),)
    tools = None
    if on_foundry(target) and target.config.agent:
        tools = [{"name": "some"}]
    answer = Turn(message="", tool_calls=calls, context=target.config.context, tools=tools)
    turns = [answer.model_copy(update={"message": step.message}) for step in trial.case.steps]
    return EvaluatorInputs(trial, Transcript(turns), turn)


def _input_mistake(check: Check, evaluator: Evaluator, inputs: EvaluatorInputs) -> Problem | None:
    if inputs.is_conversation(check) and not evaluator.whole_conversations:
        return Problem(f"`{evaluator.name}` scores one turn, not a whole conversation", "Remove `scope`")
    try:
        inputs.sources(check, evaluator, "")
    except MissingInput as missing:
        return missing.problem
    return None
