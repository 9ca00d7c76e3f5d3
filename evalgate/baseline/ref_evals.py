"""This run's cases as the commit of `baseline-ref` defines them. An edited case is asked of it in its own words."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.manifest import GateRules, PlannedEval
from evalgate.base.tree import Tree
from evalgate.baseline.workspace import is_same_file
from evalgate.config.options import Options
from evalgate.config.runtime import Machine
from evalgate.config.yaml_source import Document
from evalgate.python.discovery import python_evals, team_functions
from evalgate.python.other_commit import OtherCommit
from evalgate.suite.config_file import read_config
from evalgate.suite.evals import EvalLoader
from evalgate.suite.load import gate_rules
from evalgate.suite.matching import KnownCase, match_cases
from evalgate.suite.plan import planned_eval
from evalgate.suite.types import Case, Eval, ExternalSuite, Suite


@dataclass
class RefEvals:
    """By this run's ids."""

    code: OtherCommit
    cases: dict[str, tuple[Eval, Case]] = field(default_factory=dict)  # those that it is asked in its own way
    external_suites: dict[str, ExternalSuite] = field(default_factory=dict)
    new: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)  # by its ids
    unavailable: list[str] = field(default_factory=list)  # its own versions of these cannot be run
    planned: list[PlannedEval] = field(default_factory=list)  # those that this run has too
    gate: GateRules | None = None


def ref_evals(suite: Suite, document: Document | None, tree: Tree, machine: Machine) -> RefEvals:
    """`document` is that commit's config, if it has one."""
    machine = machine.silenced()  # its warnings are not ours
    code = OtherCommit(tree)
    evals: list[Eval] = []
    is_whole = True
    if document:
        evals, is_whole = _load(document, suite, tree, code, machine)
    found = RefEvals(code, external_suites={eval_.id: eval_.external for eval_ in evals if eval_.external})

    if document:
        found.gate = _gate_of(document, machine)
    their_evals = {eval_.id: eval_ for eval_ in evals}
    for eval_ in suite.evals:
        if eval_.id in their_evals:  # they were loaded without that commit's targets and `repeats`
            as_run_here = replace(their_evals[eval_.id], targets=eval_.targets, repeats=eval_.repeats)
            found.planned.append(planned_eval(as_run_here))

    ours = _cases_of(suite.evals)
    theirs = _cases_of([eval_ for eval_ in evals if not eval_.skip])
    matches = match_cases(
        [KnownCase.of(eval_, case) for eval_, case in ours.values()],
        [KnownCase.of(eval_, case) for eval_, case in theirs.values() if not case.skip],
    )
    evaluators = set().union(*(_evaluators_of(case) for _, case in ours.values()))  # this run looks up no others
    differing = {eval_.id for eval_ in suite.evals if not (is_whole or _has_same_files(eval_, tree))}
    for case_id, (eval_, case) in ours.items():
        if case_id in matches and not _evaluators_of(theirs[matches[case_id]][1]) <= evaluators:
            found.unavailable.append(case_id)
        elif case_id in matches:
            _add_match(found, eval_, case, *theirs[matches[case_id]])
        elif is_whole:
            found.new.append(case_id)
        elif eval_.id in differing:
            found.unavailable.append(case_id)
    if not (suite.selection.label or any(eval_.load_fault for eval_ in suite.evals)):
        kept = {*ours, *matches.values()}
        found.removed = [case_id for case_id in theirs if case_id not in kept]
    return found


def _load(document: Document, suite: Suite, tree: Tree, code: OtherCommit, machine: Machine) -> tuple[list[Eval], bool]:
    """Its evals, and whether those are all. One that is no valid eval never passed there, and is not missed."""
    document = document.only("evals", "python")
    file = read_config(document, Options(), machine, calls_agent=False, awaits_preview=False)
    config = file.config.model_copy(update={"report": suite.config.report})
    with code.running():
        functions = team_functions(machine, private=config.report.private)
        loader = EvalLoader(
            document, config, suite.declared_targets, Options(), machine, False, functions, root=tree.folder.resolve()
        )
        evals = loader.load(file.evals, [python_evals])
    loaded = [eval_ for eval_ in evals if not eval_.load_fault]
    return loaded, not loader.problems and len(loaded) == len(evals)


def _gate_of(document: Document, machine: Machine) -> GateRules | None:
    """None if it has a mistake, which the pull request may be mending."""
    try:
        file = read_config(document.only("gate", "strict"), Options(), machine, calls_agent=False, awaits_preview=False)
    except UsageError:
        return None
    return gate_rules(file.config)


def _cases_of(evals: Iterable[Eval]) -> dict[str, tuple[Eval, Case]]:
    cases: dict[str, tuple[Eval, Case]] = {}
    for eval_ in evals:
        if not (eval_.external or eval_.load_fault):
            cases |= {case.id: (eval_, case) for case in eval_.cases}
    return cases


def _evaluators_of(case: Case) -> set[str]:
    return {check.spec.score_name for _, check in case.checks() if check.spec.type.grader == "evaluator"}


def _add_match(found: RefEvals, eval_: Eval, case: Case, their_eval: Eval, their_case: Case) -> None:
    is_edited = case.digest != their_case.digest
    if is_edited:
        found.edited.append(case.id)
    if is_edited or their_eval.script or their_eval.functions:  # its code may import other modules there
        as_theirs = replace(eval_, script=their_eval.script, setup=their_eval.setup, teardown=their_eval.teardown)
        found.cases[case.id] = as_theirs, replace(their_case, id=case.id)


def _has_same_files(eval_: Eval, tree: Tree) -> bool:
    """A file that no commit holds, such as a dataset that is built, is the same for both."""
    for path in map(Path.resolve, eval_.files):
        if not path.is_relative_to(tree.workspace):
            continue
        is_tracked = tree.twin(path).exists() or path.relative_to(tree.workspace).as_posix() in tree.left_out
        if (is_tracked or path == eval_.file.resolve()) and not is_same_file(path, tree.twin(path)):
            return False
    return True
