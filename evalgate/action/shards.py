"""`command: merge`: fetches the records of a matrix's legs and decides once."""

from functools import partial
from pathlib import Path

from evalgate import pipeline
from evalgate.action.evaluate import environment_of
from evalgate.action.step import Step
from evalgate.base.errors import Inconclusive, UsageError
from evalgate.base.records import Manifest
from evalgate.github.archives import unpack_records
from evalgate.github.artifacts import Artifacts, Listed
from evalgate.store.folder import MANIFEST, Store


def merge_shards(step: Step) -> Store:
    subject = step.find_subject()
    environment_of(step, subject)  # an event that the legs ignored is ignored here too
    step.open_feedback(subject)
    step.inputs.require_valid()
    out = step.settings.options.out_path
    folders = _fetched(step, step.artifacts) if step.artifacts else [each.parent for each in out.glob(f"*/{MANIFEST}")]
    if not folders:
        advice = (
            "Run the legs again, and give this step their `name` and the job `needs:` on them"
            if step.artifacts
            else f"This server has no artifact service, so download each leg's output folder into {out} first"
        )
        raise Inconclusive(f"every shard is missing: no leg's records arrived. {advice}")

    legs = [Store.open(folder).manifest for folder in folders]
    if all(leg.origin.commit != subject.commit for leg in legs):
        step.feedback = None  # only a run of the commit itself may set its status
        raise UsageError(_why_elsewhere(legs[0], subject.commit))
    step.records_baseline = any(leg.records_baseline for leg in legs)
    step.regraded = next(filter(None, (leg.regraded for leg in legs)), None)
    store = pipeline.merge(folders, out)
    store.amend(origin=step.settings.origin)
    step.private = store.manifest.private
    return store


def _why_elsewhere(leg: Manifest, commit: str) -> str:
    if leg.stop and leg.stop.verdict == "invalid":
        return leg.stop.message
    return (
        f"the legs evaluated commit {(leg.origin.commit or 'unknown')[:7]}, but this step is about {commit[:7]}, so "
        "the status stays. Give it the same `pr-number` as the legs, and run them again."
    )


def _fetched(step: Step, artifacts: Artifacts) -> list[Path]:
    legs = _newest_legs(step, artifacts.listed())
    return [unpack_records(leg.name, partial(artifacts.download, leg), step.scratch / leg.name) for leg in legs]


def _newest_legs(step: Step, listed: list[Listed]) -> list[Listed]:
    """Each shard's newest attempt. Where that is there twice, both are kept, for the merge to refuse."""
    for any_selection in (False, True):  # the legs' `tag` and `filter` need not be repeated on this step
        legs = [(leg, each) for each in listed if (leg := step.names.leg_in(each.name, any_selection=any_selection))]
        if legs or step.names.selection.label:
            break
    newest = dict(sorted(leg for leg, _ in legs))
    return [each for (shard, attempt), each in legs if attempt == newest[shard]]
