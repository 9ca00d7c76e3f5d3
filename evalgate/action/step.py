"""One step of a workflow: its clients, and what it has learned so far."""

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evalgate.action.inputs import read_inputs
from evalgate.action.log import ActionConsole
from evalgate.base.cancellation import Cancellation
from evalgate.base.errors import RunError, UsageError
from evalgate.base.git import git_folder
from evalgate.base.manifest import Origin, Regraded
from evalgate.config.options import Options
from evalgate.config.runtime import Machine
from evalgate.github.api import Api
from evalgate.github.archives import Names
from evalgate.github.artifacts import Artifacts
from evalgate.github.blobs import Blobs
from evalgate.github.events import Events
from evalgate.github.feedback import Feedback
from evalgate.github.repository import Repository
from evalgate.github.subject import Subject
from evalgate.github.workflow import RunMarker, Workflow
from evalgate.report.report import title_of
from evalgate.run.settings import Settings
from evalgate.run.storage import refused_store
from evalgate.store.folder import Store, read_manifest

ON_RUNNER = "EVALGATE_ON_RUNNER"  # set by host/main.mjs


class Step:
    def __init__(
        self, environ: Mapping[str, str], console: ActionConsole, scratch: Path, cancellation: Cancellation
    ) -> None:
        self.console = console
        self.scratch = scratch  # for downloads; gone when the step ends
        self.workflow = workflow = Workflow.read(environ)
        self.inputs = inputs = read_inputs(environ)
        for token in (inputs.github_token, environ.get("ACTIONS_RUNTIME_TOKEN")):
            console.redactor.add(token or "")  # the runner masks these in the log already, but not in a comment
        self.api = Api(workflow, inputs.github_token)
        self.repository = Repository(self.api)
        self.blobs = Blobs()
        self.artifacts = Artifacts.offered_in(environ, self.blobs)
        self.names = Names(inputs.options.name, inputs.options.selection)
        self.marker = RunMarker.at(workflow.run_id, workflow.attempt, datetime.now(UTC))

        variables = {name: value for name, value in environ.items() if not name.startswith("INPUT_GITHUB")}
        if inputs.azure_client_id:
            variables["AZURE_CLIENT_ID"] = inputs.azure_client_id
        if inputs.azure_tenant_id:
            variables["AZURE_TENANT_ID"] = inputs.azure_tenant_id
        in_container = environ.get(ON_RUNNER) != "1"
        self.machine = Machine(variables, console, in_container, cancellation)
        origin = Origin(repository=workflow.repository, run_url=workflow.run_url(), run_attempt=workflow.attempt)
        self.settings = Settings(inputs.options, self.machine, origin)
        self.feedback: Feedback | None = None  # None for as long as the step has no right to post
        self.is_baseline_run = False
        self.regraded = _regraded(inputs.options)
        self.private = True  # until a config says otherwise

    def find_subject(self) -> Subject:
        if not self.workflow.payload.get("pull_request"):
            self.inputs.require_valid("pr-number")  # or the mistake would be told on some other commit
        subject = Events(self.workflow, self.repository, self.console).subject(self.inputs.pr_number)
        self.update_origin(commit=subject.commit, pull_request=subject.number, branch=subject.branch)
        return subject

    def update_origin(self, **changes: object) -> None:
        self.settings = replace(self.settings, origin=self.settings.origin.model_copy(update=changes))

    def update_options(self, **changes: Any) -> None:
        self.settings = replace(self.settings, options=replace(self.settings.options, **changes))

    def note(self, text: str) -> None:
        """Says something in the log, and to the reviewer in the comment."""
        self.console.say(text)
        self.settings = replace(self.settings, notes=(*self.settings.notes, self.console.redactor.error_text(text)))

    def open_feedback(self, subject: Subject, *, may_pass: bool = True) -> None:
        if self.inputs.options.shard is None:  # a shard posts nothing
            self.feedback = Feedback(self.api, self.console, subject, self.marker, may_pass=may_pass)

    @property
    def repository_root(self) -> Path:
        """Of the checkout that holds the config."""
        git = git_folder(self.inputs.options.config_path.resolve().parent)
        return git.parent if git else self.workflow.workspace.resolve()

    @property
    def title(self) -> str:
        options = self.inputs.options
        return title_of(options.name, options.selection, self.regraded, baseline=self.is_baseline_run)

    def announce(self, title: str) -> None:
        if self.feedback is None or self.feedback.announced:
            return
        if self.workflow.job.casefold() == title.casefold():
            self.console.warn(
                f"this job is named `{title}`, like its status, so requiring the one requires both, and a manual "
                "rerun can turn only the status green. Rename the job, to `evals` for example."
            )
        self.feedback.announce(title, self.workflow.run_url())

    def stopped(self, error: RunError, *, in_out: bool = True) -> Store:
        """The store of a run that could not go on. It must be told even if `out` cannot be written."""
        settings = self.settings
        if not in_out:
            elsewhere = Path(tempfile.mkdtemp(dir=self.scratch))
            settings = replace(settings, options=replace(settings.options, out=elsewhere))
        try:
            store = refused_store(error, settings)
        except RunError:
            if not in_out:
                raise
            return self.stopped(error, in_out=False)
        store.save(store.manifest.with_plan(is_baseline_run=self.is_baseline_run, regraded=self.regraded))
        return store


def _regraded(options: Options) -> Regraded | None:
    """The run that is graded again. It is needed before anything is posted, to leave the required status alone."""
    if options.regrade:
        return Regraded(folder=options.regrade.as_posix())
    if options.resume:
        with suppress(UsageError):
            return read_manifest(options.out_path).plan.regraded
    return None
