"""A config in, a validated Suite out. Every mistake that can be found without a call is found here."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from evalgate.base import limits
from evalgate.base.errors import UsageError
from evalgate.base.json_values import as_text, digest_of
from evalgate.base.records import GateRules, Threshold, Watch
from evalgate.config.files import decode, read_bytes
from evalgate.config.settings import Settings
from evalgate.config.yaml_source import Document
from evalgate.gate.metrics import RUN_METRICS
from evalgate.suite import lint
from evalgate.suite.addresses import live_baseline, server_for, targets_of
from evalgate.suite.config_file import ConfigFile, read_config
from evalgate.suite.evals import EvalLoader, EvalSource
from evalgate.suite.harnessed import refuse_unsupported, standing_in
from evalgate.suite.ref_baseline import with_ref_baseline
from evalgate.suite.schema import BOUND, TOLERANCE, Config
from evalgate.suite.selection import selected
from evalgate.suite.types import FunctionLoader, Suite
from evalgate.suite.unheeded import unheeded_settings

FunctionsOf = Callable[[Settings, bool], FunctionLoader]  # from the settings, and whether the run is private
BASELINE_REPEATS = 5
_CHOOSES_MODEL = re.compile(r"(model|deployment|provider|config)(-?(id|name))?$", re.IGNORECASE)


def load_suite(
    document: Document, settings: Settings, sources: Sequence[EvalSource], functions: FunctionsOf, *, offline: bool
) -> Suite:
    """Raises UsageError with all mistakes at once. `offline` leaves remote tables unread."""
    try:
        suite = _whole_suite(read_config(document, settings), settings, sources, functions, offline)
    except UsageError:
        for warning in document.warnings:  # a `#` that cut a value short is often the cause
            settings.console.warn(warning)
        raise
    _hide_row_secrets(suite, settings)
    if suite.harnessed:
        refuse_unsupported(selected(suite, settings), settings.options)
    if settings.baseline_tree:
        suite = with_ref_baseline(suite, document, settings, settings.baseline_tree)
    suite = selected(suite, settings)
    if lint.cannot_fail(suite):
        problem = "every selected check is soft and no threshold is set, so the gate could not fail"
        raise UsageError(f"{suite.path}: {problem}. Make one check a gate, add `gate.thresholds`, or use `strict`.")
    notes = (*suite.notes, *lint.unsent_prompts(suite), *unheeded_settings(suite))
    return replace(suite, notes=notes, advice=(*document.warnings, *lint.weak_evals(suite)))


def _whole_suite(
    file: ConfigFile, settings: Settings, sources: Sequence[EvalSource], functions: FunctionsOf, offline: bool
) -> Suite:
    document, config, options = file.document, file.config, settings.options
    whole = options.selection.label is None
    compared = options.baseline or options.names_live_baseline or options.regrade
    records_baseline = settings.on_base_branch and config.gate.mode == "regression" and whole and not compared
    if records_baseline and "repeats" not in config.model_fields_set:
        config = config.model_copy(update={"repeats": BASELINE_REPEATS})

    targets, bad_urls = targets_of(file, settings)
    loader = EvalLoader(document, config, targets, settings, offline, functions(settings, config.report.private))
    evals = loader.load(file.evals, sources)
    suite = Suite(document.path, config, evals, standing_in(targets, evals, document), _rules(config))
    problems = [*file.problems, *bad_urls, *loader.problems]
    if file.settings_valid:  # otherwise a missing target or judge may only be a misspelt one
        problems += lint.mistakes_in_evals(suite)
    if not loader.problems and not file.problems:
        problems += lint.mistakes_in_whole(suite, document)
    if problems:
        for note in loader.notes:  # a cell that was read as empty may be the cause
            settings.console.warn(note)
        raise UsageError(*problems)
    return replace(
        suite,
        config=config.model_copy(update={"server": server_for(file, targets, settings)}),
        baseline_targets=live_baseline(suite.targets, settings),
        records_baseline=records_baseline,
        imported=document.imported,
        comment_template=_comment_template(config, document),
        judge_variables=digest_of(_judge_settings(file)),
        notes=tuple(dict.fromkeys((*document.notes, *loader.notes))),
    )


def _judge_settings(file: ConfigFile) -> list[object]:
    """Not every header: one that differs from run to run would void each stored baseline."""
    headers = file.config.judge.headers if file.config.judge else {}
    routing = [(name, value) for name, value in sorted(headers.items()) if _CHOOSES_MODEL.search(name)]
    return [*file.expansion.settings_under(("judge", "body")), *routing]


def _hide_row_secrets(suite: Suite, settings: Settings) -> None:
    for target in suite.targets.values():
        for column in target.protocol.secret_columns():
            for cell in {as_text(case.row.get(column, "")) for eval_ in suite.evals for case in eval_.cases}:
                settings.console.redactor.add(cell)


def _rules(config: Config) -> GateRules:
    rules = config.gate.model_dump(exclude={"thresholds", "watch"})
    return GateRules(
        **rules, thresholds=tuple(_thresholds(config)), watch=tuple(_watches(config)), strict=config.strict
    )


def _watches(config: Config) -> Iterator[Watch]:
    for figure, text in config.gate.watch.items():
        if found := TOLERANCE.fullmatch(text):
            yield Watch(figure=figure, tolerance=float(found[1]) / (100 if found[2] else 1), relative=bool(found[2]))


def _thresholds(config: Config) -> Iterator[Threshold]:
    for metric, text in config.gate.thresholds.items():
        if bound := BOUND.fullmatch(text):
            # A bare number is a floor for a score, and a ceiling for time and money.
            comparator = bound[1] or ("<=" if metric in RUN_METRICS else ">=")
            yield Threshold.model_validate({"metric": metric, "comparator": comparator, "bound": bound[2]})


def _comment_template(config: Config, document: Document) -> str | None:
    if config.report.template is None:
        return None
    path = document.path.parent / config.report.template
    return decode(read_bytes(path, limits.MIB), path, document.notes)
