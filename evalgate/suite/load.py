"""A config in, a validated Suite out. Every mistake that can be found without a call is found here."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalgate.base import limits
from evalgate.base.errors import UsageError
from evalgate.base.json_values import as_text, digest_of
from evalgate.base.manifest import GateRules, Threshold, Watch
from evalgate.base.redaction import Redactor
from evalgate.config.files import decode, read_bytes
from evalgate.config.options import Options
from evalgate.config.runtime import Machine
from evalgate.config.yaml_source import Document
from evalgate.gate.metrics import RUN_METRICS
from evalgate.suite import lint, warnings
from evalgate.suite.addresses import server_for, targets_of
from evalgate.suite.config_file import ConfigFile
from evalgate.suite.evals import EvalLoader, EvalSource
from evalgate.suite.external import refuse_unsupported, standing_in
from evalgate.suite.recording import FEWEST_REPEATS
from evalgate.suite.schema import BOUND, TOLERANCE, Config
from evalgate.suite.selection import selected
from evalgate.suite.types import FunctionLoader, Suite

_CHOOSES_MODEL = re.compile(r"(model|deployment|provider|config)(-?(id|name))?$", re.IGNORECASE)


def whole_suite(
    file: ConfigFile,
    options: Options,
    machine: Machine,
    sources: Sequence[EvalSource],
    functions: FunctionLoader,
    *,
    offline: bool,
    on_base_branch: bool,
) -> Suite:
    """Every eval, selected or not. Raises UsageError with all mistakes at once."""
    document = file.document
    config = file.config
    is_baseline_run = on_base_branch and _is_fit_for_a_baseline(config, options)
    if is_baseline_run and "repeats" not in config.model_fields_set:
        config = config.model_copy(update={"repeats": FEWEST_REPEATS})

    targets, target_problems = targets_of(file, options, machine.console.redactor)
    loader = EvalLoader(document, config, targets, options, machine, offline, functions)
    evals = loader.load(file.evals, sources)
    declared = standing_in(targets, evals, document)
    suite = Suite(file, config, evals, declared, declared, gate_rules(config), options.selection)

    problems = [*file.problems, *target_problems, *loader.problems]
    if file.settings_valid:  # otherwise a missing target or judge may only be a misspelt one
        problems += lint.mistakes_in_evals(suite)
    if not loader.problems and not file.problems:
        problems += lint.mistakes_in_whole(suite, document)
    if problems:
        for note in loader.notes:  # a cell that was read as empty may be the cause
            machine.console.warn(note)
        raise UsageError.of(problems)

    _hide_row_secrets(suite, machine.console.redactor)
    return replace(
        suite,
        config=config.model_copy(update={"server": server_for(file, targets, options)}),
        is_baseline_run=is_baseline_run,
        comment_template=_comment_template(config, document),
        judge_variables=digest_of(_judge_settings(file)),
        notes=tuple(dict.fromkeys((*document.notes, *loader.notes))),
    )


def suite_to_run(suite: Suite, options: Options) -> Suite:
    """The selected part of a suite, with its warnings. Raises UsageError if that part cannot work or cannot fail."""
    suite = selected(suite)
    refuse_unsupported(suite, options)
    if problems := list(lint.unenforceable_cost_cap(suite, calls_agent=not options.regrade)):
        raise UsageError.of(problems)
    if lint.cannot_fail(suite):
        raise UsageError(
            "every selected check is soft and no threshold is set, so the gate could not fail",
            "Make one check a gate, add `gate.thresholds`, or use `strict`",
            where=suite.path,
        )
    blind_spots = tuple(warnings.unseen_calls(suite))
    notes = (*blind_spots, *suite.notes, *warnings.unsent_parts(suite), *warnings.ignored_settings(suite))
    advice = (*suite.file.document.warnings, *warnings.weak_evals(suite))
    return replace(suite, notes=notes, blind_spots=blind_spots, advice=advice)


def _is_fit_for_a_baseline(config: Config, options: Options) -> bool:
    if config.gate.mode != "regression" or options.selection.label:
        return False
    return not (options.baseline or options.names_live_baseline or options.regrade)


def _judge_settings(file: ConfigFile) -> list[object]:
    """The variables in the judge's body, and the headers that choose its model.

    Other headers are left out: one that differs from run to run would void each stored baseline.
    """
    headers = file.config.judge.headers if file.config.judge else {}
    routing = [(name, value) for name, value in sorted(headers.items()) if _CHOOSES_MODEL.search(name)]
    return [*file.expansion.settings_under(("judge", "body")), *routing]


def _hide_row_secrets(suite: Suite, redactor: Redactor) -> None:
    for target in suite.targets.values():
        for column in target.protocol.secret_columns():
            cells: set[str] = set()
            for eval_ in suite.evals:
                cells.update(as_text(case.row.get(column, "")) for case in eval_.cases)
            for cell in cells:
                redactor.add(cell)


def gate_rules(config: Config) -> GateRules:
    rules = config.gate.model_dump(exclude={"thresholds", "watch"})
    return GateRules(
        **rules, thresholds=tuple(_thresholds(config)), watch=tuple(_watches(config)), strict=config.strict
    )


def _watches(config: Config) -> Iterator[Watch]:
    for figure, text in config.gate.watch.items():
        if match := TOLERANCE.fullmatch(text):
            number, percent_sign = match.groups()
            if percent_sign:
                yield Watch(figure=figure, tolerance=float(number) / 100, relative=True)
            else:
                yield Watch(figure=figure, tolerance=float(number), relative=False)


def _thresholds(config: Config) -> Iterator[Threshold]:
    for metric, text in config.gate.thresholds.items():
        if match := BOUND.fullmatch(text):
            comparator, bound = match.groups()
            if not comparator:  # a bare number is a floor for a score, and a ceiling for time and money
                comparator = "<=" if metric in RUN_METRICS else ">="
            yield Threshold.model_validate({"metric": metric, "comparator": comparator, "bound": bound})


def _comment_template(config: Config, document: Document) -> str | None:
    if config.report.template is None:
        return None
    path = document.path.parent / config.report.template
    return decode(read_bytes(path, limits.MIB), path, document.notes)
