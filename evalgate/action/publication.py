"""Makes a run's outcome known: its files, artifacts, outputs, comment and status."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial

from evalgate import pipeline
from evalgate.action.files import outputs_of, write_step_outputs, write_step_summary
from evalgate.action.log import annotate_evals
from evalgate.action.step import Step
from evalgate.base.errors import Inconclusive
from evalgate.base.manifest import Shard
from evalgate.base.records import EXIT_CODES
from evalgate.base.signals import at_most
from evalgate.baseline.stored import why_no_baseline
from evalgate.github.archives import RECORDS, Names, packed
from evalgate.report.outputs import write_outputs, write_summary
from evalgate.report.report import Report
from evalgate.report.terminal import print_report
from evalgate.store.folder import OUTPUTS, Store
from evalgate.store.merge import awaits_merge, describe_shard

# Of the seven seconds that the runner gives a cancelled job. The engine has had some to stop its work, and one is kept
# for a last attempt at the status.
HASTE_S = 4.0


class Publication:
    """Each part is done once, so that a signal in the middle repeats nothing that was finished."""

    def __init__(self, step: Step, store: Store) -> None:
        self._step = step
        self._store = store
        self._names = Names(store.manifest.presentation.name, store.manifest.plan.selection)
        self._done: set[Callable[[], None]] = set()
        self.exit_code = EXIT_CODES["inconclusive"]

    def complete(self) -> None:
        parts = (
            self._announce,
            self._write_outputs,
            self._upload_report,
            self._tell_runner,
            self._comment,
            self._settle,
        )
        for part in self._parts_unless_shard(*parts, self._upload_records):
            self._once(part)

    def complete_in_haste(self) -> None:
        """The status first. No part that hangs gets more than half of the time that is left."""
        end = time.monotonic() + HASTE_S
        parts = (self._settle, self._write_outputs, self._upload_report, self._tell_runner, self._comment)
        *first, last = self._parts_unless_shard(*parts, self._upload_records)
        for part in first:
            with at_most((end - time.monotonic()) / 2):
                self._once(part)
        with at_most(end - time.monotonic()):
            self._once(last)

    def _parts_unless_shard(self, *parts: Callable[[], None]) -> Sequence[Callable[[], None]]:
        if shard := self._store.manifest.plan.shard:
            return [partial(self._publish_shard, shard)]
        return parts

    def _once(self, part: Callable[[], None]) -> None:
        if part not in self._done:
            part()
            self._done.add(part)

    @cached_property
    def _decided(self) -> Report:
        if self._step.artifacts is None:
            note = (
                "This server offers no artifact service. To keep the report, upload the folder "
                f"`{self._store.folder}` in a later step, with `actions/upload-artifact` and `if: always()`."
            )
            self._step.console.warn(note)
            self._store.save(self._store.manifest.with_note(note))
        report = pipeline.build_report(self._store)
        self.exit_code = report.exit_code
        return report

    @property
    def _report(self) -> Report:
        """The report, with its own link once there is one."""
        manifest = self._decided.manifest
        if manifest.presentation is not self._store.manifest.presentation:
            linked = replace(manifest, presentation=self._store.manifest.presentation)
            self._decided = replace(self._decided, manifest=linked)
        return self._decided

    @cached_property
    def _summary(self) -> str:
        write_summary(self._report, self._store.folder)
        return (self._store.folder / "summary.md").read_text("utf-8")

    def _announce(self) -> None:
        if self._step.inputs.command != "publish":  # which may have to leave the status as it is
            self._step.announce(self._report.title)

    def _write_outputs(self) -> None:
        write_outputs(self._report, self._store.folder)

    def _upload_report(self) -> None:
        step = self._step
        if step.artifacts is None or self._write_outputs not in self._done:
            return
        name = self._names.report(step.workflow.attempt)
        try:
            with (self._store.folder / "report.html").open("rb") as file:
                # Not zipped, so that its link opens in the browser.
                artifact_id = step.artifacts.upload(name, ".html", file, "text/html", days=step.inputs.retention_days)
        except Inconclusive as error:
            step.console.warn(f"could not upload the report: {error}. It is in {self._store.folder}.")
        else:
            self._store.update_presentation(report_url=step.workflow.artifact_url(artifact_id))

    def _tell_runner(self) -> None:
        step = self._step
        report = self._report
        folder = self._store.folder
        write_step_outputs(outputs_of(report, folder / "results.json", step.workflow.workspace), step.machine)
        write_step_summary(self._summary, step.machine)
        print_report(report, step.console, folder)
        if report.manifest.presentation.report_url:
            step.console.say(f"Online: {report.manifest.presentation.report_url}")
        if step.inputs.command != "publish":  # a fork's files and lines are not this run's
            annotate_evals(report, step.console)

    def _comment(self) -> None:
        if self._step.feedback and self._step.inputs.comment:
            self._step.feedback.comment(self._report.title, self._summary)

    def _settle(self) -> None:
        step = self._step
        report = self._report
        reason = step.console.redactor.text(report.decision.reasons[0])
        if step.inputs.command == "publish":
            reason = f"Reported by the pull request's own run: {reason}"
        if step.feedback:
            url = report.manifest.presentation.report_url or step.workflow.run_url()
            step.feedback.settle(report.title, report.decision.verdict, reason, url)

    def _upload_records(self) -> None:
        if self._store.manifest.plan.is_baseline_run:
            if flaw := why_no_baseline(self._store):
                self._step.console.say(f"This run does not become the baseline: {flaw}.")
            else:
                self._upload(self._names.baseline, RECORDS, "the baseline", is_baseline=True)
        self._upload(self._names.results(self._step.workflow.attempt), (*OUTPUTS, *RECORDS), "the results")

    def _publish_shard(self, shard: Shard) -> None:
        """A shard only uploads its records. One that loses them is red, so that "Re-run failed jobs" runs it."""
        step = self._step
        store = self._store
        uploaded = self._upload(self._names.shard(shard, step.workflow.attempt), RECORDS, "this shard's records")
        if step.artifacts is None:
            step.console.warn(f"this server offers no artifact service. Upload {store.folder} for the merge job.")
        if not awaits_merge(store.manifest):
            print_report(pipeline.build_report(store), step.console, store.folder)
            self.exit_code = EXIT_CODES["invalid"]
            return
        step.console.say(describe_shard(store))
        if uploaded or step.artifacts is None:
            self.exit_code = 0
        else:
            self.exit_code = EXIT_CODES["inconclusive"]

    def _upload(self, name: str, files: Iterable[str], what: str, *, is_baseline: bool = False) -> bool:
        """A baseline replaces an earlier attempt's, and lives as long as it may: pull requests are red without it."""
        days = None if is_baseline else self._step.inputs.retention_days
        if self._step.artifacts is None:
            return False
        try:
            with packed(self._store.folder, files) as archive:
                self._step.artifacts.upload(name, "", archive, "application/zip", days=days, replace=is_baseline)
        except Inconclusive as error:
            self._step.console.warn(f"could not upload {what}: {error}.")
            return False
        return True
