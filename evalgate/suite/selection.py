"""`filter` and `tag`: the part of a suite that is to run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from evalgate.base.errors import UsageError, suggest
from evalgate.base.records import Selection
from evalgate.suite import lint
from evalgate.suite.types import Eval, Suite
from evalgate.targets.target import Target


def selected(suite: Suite, selection: Selection) -> Suite:
    evals = _with_tags(suite.evals, selection) if selection.tags else suite.evals
    known = sorted({tag for eval_ in suite.evals for tag in eval_.tags})
    strays = (f"No eval has the tag `{tag}`. {suggest(tag, known)}" for tag in selection.tags if tag not in known)
    suite = replace(suite, notes=(*suite.notes, *strays))
    if selection.filters:
        wanted = {case for text in selection.filters for case in _matching(text, evals)}
        evals = [narrowed for eval_ in evals if (narrowed := _narrowed(eval_, wanted)).cases]
    # A part of the suite is not held to the thresholds of scores that only the rest produces.
    thresholds = tuple(each for each in suite.gate.thresholds if lint.can_produce(evals, each.metric))
    watch = tuple(each for each in suite.gate.watch if lint.can_produce(evals, each.figure))
    gate = suite.gate.model_copy(update={"thresholds": thresholds, "watch": watch})
    targets, baselines = _used(suite.targets, evals), _used(suite.baseline_targets, evals)
    return replace(suite, evals=tuple(evals), targets=targets, baseline_targets=baselines, gate=gate)


def _with_tags(evals: Sequence[Eval], selection: Selection) -> Sequence[Eval]:
    if tagged := [eval_ for eval_ in evals if eval_.load_fault or set(eval_.tags) & set(selection.tags)]:
        return tagged
    known = sorted({tag for eval_ in evals for tag in eval_.tags})
    raise UsageError(f"no eval has the {selection.label}, so nothing would run. {suggest(selection.tags[0], known)}")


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


def _narrowed(eval_: Eval, wanted: Collection[str]) -> Eval:
    return eval_ if eval_.load_fault else replace(eval_, cases=tuple(case for case in eval_.cases if case.id in wanted))


def _used(targets: Mapping[str, Target], evals: Sequence[Eval]) -> dict[str, Target]:
    return {name: target for name, target in targets.items() if any(name in eval_.targets for eval_ in evals)}
