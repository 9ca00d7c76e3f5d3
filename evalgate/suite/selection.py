"""`target`, `tag`, `filter` and `failed`: the part of a suite that is to run."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from evalgate.base.errors import UsageError, suggest
from evalgate.base.records import GateRules, Selection
from evalgate.base.text import counted
from evalgate.config.settings import Settings
from evalgate.suite import lint
from evalgate.suite.types import Case, Eval, Suite
from evalgate.targets.target import Target


def selected(suite: Suite, settings: Settings) -> Suite:
    selection = settings.options.selection
    evals: Sequence[Eval] = _on_targets(suite, selection.targets) if selection.targets else suite.evals
    if selection.tags:
        evals, known = _with_tags(evals, selection), _tags_in(suite.evals)
        strays = (f"No eval has the tag `{tag}`. {suggest(tag, known)}" for tag in selection.tags if tag not in known)
        suite = replace(suite, notes=(*suite.notes, *strays))
    if selection.filters:
        wanted = {case for text in selection.filters for case in _matching(text, evals)}
        evals = _narrowed(evals, lambda _, case: case.id in wanted)
    if selection.failed:
        evals = _failed_last(evals, settings.last_failures)
        left_out = settings.last_failures - {case.id for eval_ in evals for case in eval_.cases}
        if left_out and not any(eval_.unplanned for eval_ in evals):
            note = (
                f"{counted(len(left_out), 'failure')} of the last run did not run again, being renamed or not selected."
            )
            suite = replace(suite, notes=(*suite.notes, note))
    targets, baselines = _used(suite.targets, evals), _used(suite.baseline_targets, evals)
    gate = _gate_for(evals, suite.gate)
    return replace(suite, evals=tuple(evals), targets=targets, baseline_targets=baselines, gate=gate)


def _gate_for(evals: Sequence[Eval], gate: GateRules) -> GateRules:
    """A part of the suite is not held to the figures that only the rest produces."""
    thresholds = tuple(each for each in gate.thresholds if lint.can_produce(evals, each.metric))
    watch = tuple(each for each in gate.watch if lint.can_produce(evals, each.figure))
    return gate.model_copy(update={"thresholds": thresholds, "watch": watch})


def _on_targets(suite: Suite, names: Collection[str]) -> list[Eval]:
    for name in (name for name in names if not any(name in eval_.targets for eval_ in suite.evals)):
        raise UsageError(f"no eval runs on a target `{name}`. {suggest(name, suite.targets)}")
    narrowed = (replace(eval_, targets=tuple(name for name in eval_.targets if name in names)) for eval_ in suite.evals)
    return [eval_ for eval_ in narrowed if eval_.targets]


def _tags_in(evals: Sequence[Eval]) -> list[str]:
    return sorted({tag for eval_ in evals for case in eval_.cases for tag in eval_.tags_of(case)})


def _with_tags(evals: Sequence[Eval], selection: Selection) -> Sequence[Eval]:
    if tagged := _narrowed(evals, lambda eval_, case: not set(selection.tags).isdisjoint(eval_.tags_of(case))):
        return tagged
    advice = suggest(selection.tags[0], _tags_in(evals))
    raise UsageError(f"no eval has the {selection.label}, so nothing would run. {advice}")


def _matching(text: str, evals: Sequence[Eval]) -> list[str]:
    ids = [case.id for eval_ in evals for case in eval_.cases]
    found = [text] if text in ids else [case for case in ids if text in case]
    # What another tool has yet to name may match too, unless the text is plainly meant for another eval.
    named = [eval_ for eval_ in evals if text.startswith(f"{eval_.id}/") or text in (case.id for case in eval_.cases)]
    found += [eval_.cases[0].id for eval_ in named or evals if eval_.unplanned]
    if not (found or any(eval_.load_fault for eval_ in evals)):
        advice = suggest(text, [eval_.id for eval_ in evals])
        raise UsageError(f"no selected case's id contains `{text}`, so nothing would run. {advice}")
    return found


def _failed_last(evals: Sequence[Eval], failures: Collection[str]) -> list[Eval]:
    def failed(eval_: Eval, case: Case) -> bool:
        of_its_tool = eval_.unplanned and any(each.startswith(f"{eval_.id}/") for each in failures)
        return case.id in failures or eval_.id in failures or of_its_tool

    if narrowed := _narrowed(evals, failed):
        return narrowed
    raise UsageError("no selected case failed in the last run, so nothing would run. Run without `--failed`.")


def _narrowed(evals: Sequence[Eval], is_wanted: Callable[[Eval, Case], bool]) -> list[Eval]:
    """One that could not be loaded may hold any case, and so stays."""
    narrowed = (
        replace(eval_, cases=tuple(case for case in eval_.cases if eval_.load_fault or is_wanted(eval_, case)))
        for eval_ in evals
    )
    return [eval_ for eval_ in narrowed if eval_.cases]


def _used(targets: Mapping[str, Target], evals: Sequence[Eval]) -> dict[str, Target]:
    return {name: target for name, target in targets.items() if any(name in eval_.targets for eval_ in evals)}
