"""`target`, `tag`, `filter` and `failed`: the part of a suite that is to run."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from evalgate.base.errors import UsageError, suggest
from evalgate.base.manifest import GateRules, Selection
from evalgate.base.text import counted
from evalgate.suite import lint
from evalgate.suite.types import Case, Eval, Suite
from evalgate.targets.target import Target


def selected(suite: Suite) -> Suite:
    """The suite with only its selected cases. Raises UsageError if there is none."""
    selection = suite.selection
    evals: Sequence[Eval] = suite.evals
    notes = list(suite.notes)
    if selection.targets:
        evals = _on_targets(suite, selection.targets)
    if selection.tags:
        evals = _with_tags(evals, selection)
        known = lint.tags_in(suite.evals)
        for tag in selection.tags:
            if tag not in known:
                notes.append(f"No eval has the tag `{tag}`. {suggest(tag, known)}")
    if selection.filters:
        wanted: set[str] = set()
        for text in selection.filters:
            wanted.update(_ids_matching(text, evals))
        evals = _narrowed(evals, lambda _, case: case.id in wanted)
    if selection.failed:
        evals = _failed_last(evals, suite.last_failures)
        left_out = suite.last_failures.difference(_case_ids(evals))
        if left_out and not any(eval_.undiscovered for eval_ in evals):
            failures = counted(len(left_out), "failure")
            notes.append(f"{failures} of the last run did not run again, being renamed or not selected.")
    return replace(
        suite,
        evals=tuple(evals),
        targets=_used_targets(suite.targets, evals),
        gate=_gate_for(evals, suite.gate),
        notes=tuple(notes),
    )


def _gate_for(evals: Sequence[Eval], gate: GateRules) -> GateRules:
    """A part of the suite is not held to the figures that only the rest produces."""
    thresholds = tuple(threshold for threshold in gate.thresholds if lint.can_produce(evals, threshold.metric))
    watches = tuple(watch for watch in gate.watch if lint.can_produce(evals, watch.figure))
    return gate.model_copy(update={"thresholds": thresholds, "watch": watches})


def _on_targets(suite: Suite, names: Collection[str]) -> list[Eval]:
    for name in names:
        if not any(name in eval_.targets for eval_ in suite.evals):
            raise UsageError(f"no eval runs on a target `{name}`", suggest(name, suite.targets))
    evals = []
    for eval_ in suite.evals:
        targets = tuple(name for name in eval_.targets if name in names)
        if targets:
            evals.append(replace(eval_, targets=targets))
    return evals


def _with_tags(evals: Sequence[Eval], selection: Selection) -> list[Eval]:
    wanted = set(selection.tags)
    tagged = _narrowed(evals, lambda eval_, case: not wanted.isdisjoint(eval_.tags_of(case)))
    if not tagged:
        advice = suggest(selection.tags[0], lint.tags_in(evals))
        raise UsageError(f"no eval has the {selection.label}, so nothing would run", advice)
    return tagged


def _case_ids(evals: Sequence[Eval]) -> list[str]:
    ids = []
    for eval_ in evals:
        ids += [case.id for case in eval_.cases]
    return ids


def _ids_matching(text: str, evals: Sequence[Eval]) -> list[str]:
    """The id that is this text, or else every id that contains it."""
    ids = _case_ids(evals)
    matching = [case_id for case_id in ids if text in case_id]
    if text in matching:
        matching = [text]
    # The cases that an external suite has yet to name may match too, unless the text is plainly meant for another eval.
    meant = [eval_ for eval_ in evals if text.startswith(f"{eval_.id}/") or text in _case_ids([eval_])]
    for eval_ in meant or evals:
        if eval_.undiscovered:
            matching.append(eval_.cases[0].id)
    if not matching and not any(eval_.load_fault for eval_ in evals):
        advice = suggest(text, [eval_.id for eval_ in evals])
        raise UsageError(f"no selected case's id contains `{text}`, so nothing would run", advice)
    return matching


def _failed_last(evals: Sequence[Eval], failures: Collection[str]) -> list[Eval]:
    def failed(eval_: Eval, case: Case) -> bool:
        if case.id in failures or eval_.id in failures:
            return True
        return eval_.undiscovered and any(case_id.startswith(f"{eval_.id}/") for case_id in failures)

    narrowed = _narrowed(evals, failed)
    if not narrowed:
        raise UsageError("no selected case failed in the last run, so nothing would run", "Run without `--failed`")
    return narrowed


def _narrowed(evals: Sequence[Eval], is_wanted: Callable[[Eval, Case], bool]) -> list[Eval]:
    """The evals with only their wanted cases. One that could not be loaded may hold any case, and so stays."""
    narrowed = []
    for eval_ in evals:
        cases = tuple(case for case in eval_.cases if eval_.load_fault or is_wanted(eval_, case))
        if cases:
            narrowed.append(replace(eval_, cases=cases))
    return narrowed


def _used_targets(targets: Mapping[str, Target], evals: Sequence[Eval]) -> dict[str, Target]:
    used: set[str] = set()
    for eval_ in evals:
        used.update(eval_.targets)
    return {name: target for name, target in targets.items() if name in used}
