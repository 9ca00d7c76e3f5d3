"""`evalgate.yml` as users write it."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from evalgate.auth.config import AuthField
from evalgate.base import limits
from evalgate.checks.assertion import Assertion, BareName
from evalgate.checks.check import as_list
from evalgate.config.file_model import Count, FileModel, Name, Seconds, Share, Texts, Typed, short_for
from evalgate.config.path_patterns import checked_pattern
from evalgate.config.templates import is_template
from evalgate.datasets.config import DatasetField
from evalgate.targets.config import ApiKey, JudgeConfig, ServerConfig, TargetConfig, Url

BOUND = re.compile(r"\s*(>=|<=|==|>|<)?\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?)\s*")
TOLERANCE = re.compile(r"\s*((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?)\s*(%?)\s*")

TOOLS = ("promptfoo", "pytest", "junit")
_NOT_FOR_TOOLS = (
    "send",
    "attach",
    "turns",
    "assertions",
    "tool_results",
    "dataset",
    "timeout",
    "labels",
    "history",
    "setup",
    "teardown",
    "simulate",
)

Repeats = Annotated[int, Field(ge=1, le=limits.REPEATS)]
Assertions = Annotated[
    tuple[Assertion, ...], BeforeValidator(lambda value: value or (), json_schema_input_type=list[Assertion | BareName])
]


def _number_as_text(value: Any) -> Any:
    if isinstance(value, int | float):
        return str(value)
    return value


def _a_bound(text: str) -> str:
    if not BOUND.fullmatch(text):
        raise ValueError(f'`{text}` is not a bound. Write it like ">=0.9" or "<=8"')
    return text


def _unless_false(reason: Any) -> Any:
    if str(reason).lower() in ("false", "no", "off"):
        return None
    return reason


def _a_switch(value: Any) -> Any:
    if is_template(value) or isinstance(value, bool):
        return value
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValueError:
        raise ValueError(f"`{value}` is neither true nor false. Write one, or a template for a column") from None


def _an_id(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError("an id must be one line of text. Fill it in")
    return text.strip()


def _a_relative_path(path: str) -> str:
    if os.path.isabs(path):
        raise ValueError(f"`{path}` would be the same folder on a baseline. Write it relative to this file")
    return path


Bound = Annotated[str, AfterValidator(_a_bound), BeforeValidator(_number_as_text, json_schema_input_type=str | float)]


def _a_tolerance(text: str) -> str:
    if not TOLERANCE.fullmatch(text):
        raise ValueError(
            f"`{text}` is not how far a figure may worsen. Write a share such as 20%, or a number such as 0.2"
        )
    return text


Tolerance = Annotated[
    str, AfterValidator(_a_tolerance), BeforeValidator(_number_as_text, json_schema_input_type=str | float)
]
PathPatterns = Annotated[Texts, AfterValidator(lambda patterns: tuple(map(checked_pattern, patterns)))]
Paths = Annotated[tuple[Name, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Reason = Annotated[Name | None, BeforeValidator(_unless_false, json_schema_input_type=str | bool | None)]


class TurnConfig(FileModel):
    send: str = Field(description="The user's message.")
    attach: Paths = Field((), description="The files that go with it: a path, or a list of paths.")
    assertions: Assertions = Field((), alias="assert")
    tool_results: Typed[dict[str, Any]] = Field(
        default_factory=dict, description="By tool name: what to answer where the model waits for the caller."
    )


class EvalSettings(FileModel):
    """What evals in YAML and in Python share."""

    description: str | None = None
    tags: Texts = ()
    critical: Annotated[bool | str, BeforeValidator(_a_switch)] = Field(
        False, description="No pass rate or baseline can excuse it."
    )
    target: Texts = Field((), description="The targets to run on. Default: all.")
    timeout: Seconds | None = None
    retries: int | None = Field(None, ge=0)
    repeats: Repeats | None = None
    min_passes: Repeats | None = Field(None, description="A case passes if this many of its repeats do. Default: all.")
    known_failure: Reason = Field(None, description="Why its failures are shown, and do not block.")
    dataset: DatasetField | None = Field(None, description="One case a row.")
    labels: DatasetField | None = Field(
        None, description="Replies that people marked, for `calibrate` and `min_kappa`."
    )
    history: Typed[list[Any] | str | None] = Field(None, description="Messages that stand before the first turn.")
    setup: Name | None = Field(None, description="`file.py:function`, run before each attempt.")
    teardown: Name | None = Field(None, description="`file.py:function`, run after each attempt, whatever came of it.")


class SimulateConfig(FileModel):
    goal: Name = Field(description="What the user wants. Reaching it is a check, named `goal`.")
    persona: Name | None = Field(None, description="Who the user is, and what they know.")
    max_turns: int = Field(5, ge=1, le=100, description="The most replies of the agent's, the first included.")


class JunitConfig(FileModel):
    command: Name = Field(description="A shell command that runs the tests.")
    file: Name = Field(description="The JUnit XML file that it writes.")


class EvalConfig(EvalSettings):
    id: Annotated[str, AfterValidator(_an_id)]
    skip: Reason = Field(None, description="Why this eval is not run for now.")
    send: str | None = Field(None, description="The message of a one-turn eval.")
    attach: Paths = Field((), description="The files that go with that message: a path, or a list of paths.")
    turns: tuple[TurnConfig, ...] = ()
    assertions: Assertions = Field((), alias="assert", description="Checked on the last turn; a ban, on every turn.")
    tool_results: Typed[dict[str, Any]] = Field(default_factory=dict, description="As on a turn, for every turn.")
    simulate: SimulateConfig | None = Field(None, description="The judge's model plays the user after `send`.")
    promptfoo: Name | None = Field(None, description="A promptfoo config, which promptfoo runs.")
    pytest: Name | None = Field(None, description="The tests that pytest runs, and any more of its arguments.")
    junit: JunitConfig | None = Field(None, description="A command that runs tests and reports them as JUnit XML.")
    working_directory: Annotated[Name, AfterValidator(_a_relative_path)] | None = Field(
        None, description="Where promptfoo, pytest or the JUnit command runs. Default: beside this file."
    )

    @model_validator(mode="after")
    def _has_a_message(self) -> Self:
        if tools := [tool for tool in TOOLS if getattr(self, tool)]:
            self._refuse_keys_beside(tools[0])
            return self
        if self.working_directory:
            raise ValueError("`working_directory` is only for `promptfoo`, `pytest` and `junit`. Remove it")
        if self.turns and self.simulate:
            raise ValueError(f"eval `{self.id}` has both `simulate` and `turns`. Use `send`, with `history` before it")
        if self.turns and self.send is not None:
            raise ValueError(f"eval `{self.id}` has both `send` and `turns`. Move the message into `turns`")
        if self.turns and self.attach:
            raise ValueError(f"eval `{self.id}` has both `attach` and `turns`. Move it beside a turn's `send`")
        if not self.turns and self.send is None and self.dataset is None:
            raise ValueError(f"eval `{self.id}` sends nothing. Add `send`, `turns` or `dataset`")
        return self

    def _refuse_keys_beside(self, tool: str) -> None:
        for name in (*TOOLS, *_NOT_FOR_TOOLS):
            if name != tool and getattr(self, name):
                key = EvalConfig.model_fields[name].alias or name
                advice = "`deadline` bounds the whole run" if key == "timeout" else "Give it an eval of its own"
                raise ValueError(
                    f"`{key}` means nothing beside `{tool}`, whose tool runs and grades the tests. {advice}"
                )


class GateConfig(FileModel):
    mode: Literal["all", "regression"] = Field("all", description="`regression` blocks only on what got worse.")
    min_pass_rate: Share | None = Field(None, description="Default: every case must pass.")
    by_tag: dict[str, Share] = Field({}, description="A floor for the pass rate of the cases with each of these tags.")
    min_kappa: float | None = Field(None, gt=0, le=1, description="How far the checks must agree with `labels`.")
    max_infrastructure_rate: Share = Field(0, description="The share of cases that may fail to run.")
    max_skip_rate: Share = 0.5
    thresholds: dict[str, Bound] = Field({}, description='Bounds on mean scores and run metrics, such as ">=0.9".')
    watch: dict[str, Tolerance] = Field({}, description="How far a score or measure may worsen against the baseline.")
    false_alarm: float = Field(0.05, gt=0, le=0.5, description="The most often an unchanged agent is blocked.")
    max_extra_trials: int | None = Field(None, ge=0, description="The budget for trials that settle doubt.")
    on_doubt: Literal["pass", "inconclusive"] = "pass"


SyncMode = Literal["auto", "inline", "foundry"]


class DatasetSync(FileModel):
    mode: SyncMode = "auto"
    name: Name | None = Field(None, description="Default: from the file's name.")
    version: Name | None = Field(None, description="Default: from the content's hash.")


class FoundryConfig(FileModel):
    endpoint: Name | None = Field(None, description="The project's endpoint.")
    judge_deployment: Name | None = Field(None, description="The model deployment that judges.")
    name: Name | None = Field(None, description="The run's name in the portal. Default: repository, PR and commit.")
    dataset_sync: Annotated[DatasetSync, short_for("mode", DatasetSync | SyncMode)] = Field(default_factory=DatasetSync)


class MlflowConfig(FileModel):
    url: Url = Field(description="The tracking server, or a Databricks workspace.")
    experiment: Name = Field(description="The experiment's id or name.")
    token: ApiKey | None = None
    auth: AuthField = None
    warehouse: Name | None = Field(None, description="The SQL warehouse, for traces in Unity Catalog.")


class ReportConfig(FileModel):
    template: Name | None = Field(None, description="A Jinja file that replaces the comment's template.")
    private: bool = Field(False, description="Keep conversation text out of all that is written.")


class Config(FileModel):
    target: TargetConfig | None = None
    targets: dict[Name, TargetConfig] = Field(default_factory=dict)
    judge: JudgeConfig | None = None
    embeddings: JudgeConfig | None = Field(None, description="The model for `similar`.")
    foundry: FoundryConfig = Field(default_factory=FoundryConfig)
    server: ServerConfig | None = None
    mlflow: MlflowConfig | None = None
    evals: tuple[EvalConfig, ...] = ()
    python: Texts | None = Field(None, description="Globs of Python evals. Default: evals/**/*.eval.py.")
    install: Name | None = Field(None, description="A shell command that prepares the files of `baseline-ref`.")
    ignore_paths: PathPatterns = Field((), description="As in .gitignore. A change to these alone runs no eval.")
    gate: GateConfig = Field(default_factory=GateConfig)
    report: ReportConfig = Field(default_factory=ReportConfig)

    strict: bool = False
    concurrency: Count = 8
    timeout: Seconds = 120
    retries: int = Field(2, ge=0)
    repeats: Repeats = 1
    deadline: Seconds = 3600
    max_calls: Count | None = None
    max_cost: float | None = Field(None, gt=0)


class FolderConfig(FileModel):
    """An `evalgate.yml` in a folder of Python evals. It holds for that folder and those below it."""

    target: Texts = ()
    timeout: Seconds | None = None
    concurrency: Count | None = None
