"""Loads a suite from every source of evals, and finds each mistake that can be found without a call."""

from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.config.options import Options
from evalgate.config.runtime import Machine
from evalgate.config.secrets import hide_job_secrets, hide_variables
from evalgate.config.yaml_source import Document
from evalgate.foundry.usage import uses_foundry
from evalgate.gate.verdict import decide
from evalgate.python.discovery import python_evals, team_functions
from evalgate.report.comment import check_template
from evalgate.store.resume import last_started_run
from evalgate.suite.config_file import ConfigFile, read_config, read_document
from evalgate.suite.load import suite_to_run, whole_suite
from evalgate.suite.types import Suite


def load_suite(
    options: Options,
    machine: Machine,
    *,
    offline: bool = False,  # leave remote tables unread
    only_grading: bool = False,  # as `calibrate` and `audit` do
    awaits_preview: bool = False,  # the action finds the URL
    on_base_branch: bool = False,  # so a whole run in regression mode records the baseline
) -> Suite:
    """Raises UsageError."""
    folder = options.config_path.parent
    hide_job_secrets(machine.environ, folder, machine.console.redactor)
    last_failures = _last_failures(options.out_path) if options.failed else frozenset()
    document = _as_our_config(read_document(options.config), options)
    calls_agent = not (only_grading or options.regrade)
    try:
        file = read_config(document, options, machine, calls_agent=calls_agent, awaits_preview=awaits_preview)
        file = _private_if_meant(file)
        if options.no_private:
            file = _with_private(file, False)
        if file.config.server:
            hide_variables(file.config.server.env, folder, machine.console.redactor)
        # `validate` is where a private suite's mistakes are shown.
        functions = team_functions(machine, private=file.config.report.private and not offline)
        suite = whole_suite(
            file, options, machine, [python_evals], functions, offline=offline, on_base_branch=on_base_branch
        )
    except UsageError:
        for warning in document.warnings:  # a `#` that cut a value short is often the cause
            machine.console.warn(warning)
        raise
    suite = suite_to_run(replace(suite, last_failures=last_failures), options)

    if suite.config.report.template:
        check_template(suite.comment_template or "", suite.path.parent / suite.config.report.template)
    if suite.external_suites and not only_grading:
        from evalgate.producers.external.validation import require_tools

        require_tools(suite, machine)
    if uses_foundry(suite):
        from evalgate.foundry.validation import validate_suite

        suite = validate_suite(suite, options.judge_deployment, machine.environ)
    return suite


def _private_if_meant(file: ConfigFile) -> ConfigFile:
    """A `report` with a mistake is left out while the other mistakes are looked for, and those may quote a row."""
    written = file.document.value.get("report")
    if file.settings_valid or not (isinstance(written, dict) and written.get("private")):
        return file
    return _with_private(file, True)


def _with_private(file: ConfigFile, private: bool) -> ConfigFile:
    report = file.config.report.model_copy(update={"private": private})
    return replace(file, config=file.config.model_copy(update={"report": report}))


def _as_our_config(document: Document, options: Options) -> Document:
    if "evals" in document.value or not document.value.keys() & {"version", "data", "evaluators"}:
        return document
    from evalgate.importers.translate import translate

    return translate(document, options)


def _last_failures(out: Path) -> frozenset[str]:
    last = last_started_run(out)
    if last is None:
        raise UsageError("holds no run whose failures could run again", "Run without `--failed`", where=out)
    cases = decide(last.manifest, last.evidence).cases
    return frozenset(case.id for case in cases if case.disposition not in ("passed", "skipped"))
