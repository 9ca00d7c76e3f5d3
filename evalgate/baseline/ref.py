"""`baseline-ref`: the base branch as another commit has it, with its own code, packages, settings and evals."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, AsyncExitStack, suppress
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path

from evalgate.base.errors import Inconclusive, UsageError
from evalgate.base.frozen import frozen
from evalgate.base.git import differs_from
from evalgate.base.manifest import Flaw, LiveSide, Manifest
from evalgate.base.records import FileInfo
from evalgate.base.text import clip, listed
from evalgate.base.tree import Tree
from evalgate.baseline import install, isolation, packages
from evalgate.baseline.isolation import OTHER_BASELINES
from evalgate.baseline.live import LiveBaseline
from evalgate.baseline.ref_evals import RefEvals, ref_evals
from evalgate.baseline.ref_targets import external_suites_at_url, read_targets, why_sides_are_alike, with_sent_settings
from evalgate.baseline.workspace import Differences, differences, is_same_file
from evalgate.config.options import Options
from evalgate.config.runtime import Machine, Runtime
from evalgate.config.secrets import hide_job_secrets, hide_variables
from evalgate.config.yaml_source import Document
from evalgate.gate.suite_edits import looser_rules
from evalgate.python.other_commit import OtherCommit
from evalgate.suite.addresses import at_preview
from evalgate.suite.config_file import read_document
from evalgate.suite.external import URL_VARIABLE, reads_url
from evalgate.suite.plan import Trial
from evalgate.suite.types import Eval, ExternalSuite, Suite
from evalgate.targets.agent import Agent
from evalgate.targets.config import ServerConfig
from evalgate.targets.server import running_server
from evalgate.targets.target import Target


@frozen(kw_only=True)
class RefBaseline(LiveBaseline):
    tree: Tree
    folder: Path  # of the config, in that tree
    evals: RefEvals
    external_suites: tuple[ExternalSuite, ...] = ()  # this run's
    server: ServerConfig | None = None
    install: str | None = None
    differences: Differences = field(default_factory=Differences)

    @property
    def starts_late(self) -> bool:
        return self.install is not None

    def add_to_manifest(self, manifest: Manifest, suite: Suite) -> Manifest:
        manifest = super().add_to_manifest(manifest, suite).with_plan(sent_to_baseline=())
        side = manifest.execution.live_side
        if side is None:
            return manifest
        looser = map(self.redactor.text, looser_rules(manifest.plan, self.evals.gate, self.evals.planned))
        return manifest.with_execution(live_side=side.model_copy(update={"looser_rules": tuple(looser)}))

    async def prepare(self, side: LiveSide, runtime: Runtime) -> LiveSide:
        if self.install is None:
            return side
        flaw = await install.run_install(self.install, self.tree, self.runtime_of(runtime), self.differences)
        hide_job_secrets(runtime.machine.environ, self.tree.folder, self.redactor)  # it may have written a `.env`
        install.share_packages(self.tree, self.differences)
        isolation.refuse_shared_files(self.own_targets, self.external_suites, self.server, self.folder, self.tree)
        programs = packages.programs_of(self.own_targets, self.external_suites, self.server)
        flaw = flaw or packages.why_shared(programs, self.install, self.tree, self.folder, self.differences)
        lacks = install.what_it_lacks(self.tree, self.differences)
        return side.model_copy(update={"flaw": flaw, "lacks": lacks})

    @property
    def own_targets(self) -> list[Target]:
        """Those that are in the tree, and not deployed."""
        return [target for target in self.targets.values() if target.tree]

    def runtime_of(self, runtime: Runtime) -> Runtime:
        return replace(runtime, folder=self.folder, tree=self.tree)

    async def start(
        self, agents: Mapping[str, Agent], runtime: Runtime, note: Callable[[str], None], stack: AsyncExitStack
    ) -> None:
        """Raises UsageError if it would run this commit's code. A side that is merely broken excuses nothing."""
        runtime = self.runtime_of(runtime)
        await isolation.refuse_shared_imports(self.own_targets, self.external_suites, self.server, self.tree, runtime)
        for name, agent in agents.items():
            if self.targets[name].protocol.runs_from_workspace:
                with suppress(Inconclusive):  # noted when it is first called
                    await agent.wait_until_ready(runtime.seconds_left, in_container=runtime.machine.in_container)
        if self.server:
            try:
                await stack.enter_async_context(running_server(self.server, runtime))
            except Inconclusive as error:
                note(f"The baseline's app did not start: {error}")

    def own_trial(self, trial: Trial) -> Trial:
        trial = super().own_trial(trial)
        eval_, case = self.evals.cases.get(trial.case.id, (trial.eval, trial.case))
        return replace(trial, eval=eval_, case=case)

    def edited_by_files(self, attached: Mapping[str, Iterable[FileInfo]]) -> list[str]:
        tree, edited = self.tree, []
        for case, files in attached.items():
            paths = [file.path for file in files if file.path and self._holds_or_could(file.path)]
            is_same = all(is_same_file(tree.workspace / path, tree.folder / path) for path in paths)
            if not is_same and case not in self.side.new:
                edited.append(case)
        return edited

    def lacking_files(self, attached: Mapping[str, Iterable[FileInfo]]) -> list[str]:
        lacking = []
        for case, files in attached.items():
            if case in self.evals.cases and not all(self._holds_or_could(file.path) for file in files if file.path):
                lacking.append(case)
        return lacking

    def _holds_or_could(self, path: str) -> bool:
        """False if its tree lacks the file for another reason than that the pull request adds it."""
        return (self.tree.folder / path).exists() or not any(map(Path(path).is_relative_to, self._never_copied))

    @cached_property
    def _never_copied(self) -> list[str]:
        return [*differences(self.tree).ignored, *self.tree.left_out]

    def own_code(self) -> AbstractContextManager[None] | None:
        if any(eval_.script or eval_.functions for eval_, _ in self.evals.cases.values()):
            return self.evals.code.running()
        return None

    def own_external_suite(self, eval_: Eval) -> tuple[ExternalSuite, bool] | None:
        assert eval_.external
        theirs = self.evals.external_suites.get(eval_.id)
        if theirs and theirs.tool == eval_.external.tool:
            return theirs, True
        return eval_.external, False  # the tests may be older than the eval that names them


def can_compare_by_ref(suite: Suite, tree_root: Path) -> bool:
    is_translated = suite.imported and not suite.external_suites
    return not is_translated and suite.path.resolve().is_relative_to(tree_root)


def ref_baseline(
    suite: Suite, tree: Tree, options: Options, machine: Machine, deployed: LiveBaseline | None
) -> RefBaseline:
    """`deployed` has the targets that are at an address of their own. Without `baseline-ref`, those are all.

    Raises UsageError where the two sides could not differ, or would share code.
    """
    hide_job_secrets(machine.environ, tree.folder, machine.console.redactor)
    path = _config_in(tree, suite)
    commit = tree.commit if options.baseline_ref or deployed is None else deployed.commit
    baseline = RefBaseline(
        tree=tree,
        folder=path.parent,
        evals=RefEvals(OtherCommit(tree)),
        commit=commit,
        redactor=machine.console.redactor,
    )
    document = None
    try:
        if path.exists() and suite.imported:  # a promptfoo config runs in the same folder on both sides
            document = replace(suite.file.document, path=path)
        elif path.exists():
            document = read_document(path)
        # A pull request that adds the config is compared with the base branch's code under that config.
        settings = document or replace(suite.file.document, path=path)
        declared, server = read_targets(settings, options, machine, awaits_preview=suite.file.awaits_preview)
    except UsageError as error:
        if path.exists():  # the pull request may be the very one that mends it
            mistake = clip(error.messages[0].replace(f"{tree.folder}/", ""), 300)
            return replace(baseline, notes=(f"There is no baseline at commit {tree.commit[:7]}: {mistake}",))
        return _before_the_agent_existed(baseline, suite, deployed)

    targets = _targets(suite, declared, tree, deployed, only_deployed=deployed is not None and not options.baseline_ref)
    own = {name: target for name, target in targets.items() if target.tree}
    for name, target in own.items():
        if cause := why_sides_are_alike(target, server, suite, options):
            raise UsageError(f"with `baseline-ref`, target `{name}` {cause}", OTHER_BASELINES, where=suite.path)
    if server and own:
        hide_variables(server.env, path.parent, machine.console.redactor)
        server, own = isolation.on_own_port(server, own, suite)

    evals = ref_evals(suite, document, tree, machine)
    side = LiveSide(
        knows_base=document is not None,
        new=(*evals.new, *evals.unavailable),
        edited=tuple(evals.edited),
        removed=tuple(evals.removed),
        unavailable=tuple(evals.unavailable),
    )
    baseline = replace(
        baseline,
        targets=targets | own,
        server=server if own else None,
        evals=evals,
        external_suites=tuple(eval_.external for eval_ in suite.external_suites if eval_.external),
        side=side,
    )
    return _with_its_files(baseline, suite, _install_command(document, suite), machine)


def _config_in(tree: Tree, suite: Suite) -> Path:
    if not suite.path.resolve().is_relative_to(tree.workspace):
        cause = "is not in the repository, so `baseline-ref` has no version of it"
        raise UsageError(cause, "Move it there", where=suite.path)
    if not can_compare_by_ref(suite, tree.workspace):
        raise UsageError("is another tool's file, which `baseline-ref` cannot read", OTHER_BASELINES, where=suite.path)
    return tree.twin(suite.path.resolve())


def _before_the_agent_existed(baseline: RefBaseline, suite: Suite, deployed: LiveBaseline | None) -> RefBaseline:
    """That commit has neither the config nor the files that it names. Only a deployment can be asked anything."""
    cases = tuple(case.id for eval_ in suite.evals for case in eval_.cases)
    if deployed:
        return replace(baseline, targets=deployed.targets, side=LiveSide(new=cases))
    flaw = Flaw(cause="the base branch has no such agent yet", advice="Later pull requests are compared with this one")
    targets = {name: replace(target, tree=baseline.tree) for name, target in suite.targets.items()}
    return replace(baseline, targets=targets, side=LiveSide(flaw=flaw, new=cases))


def _targets(
    suite: Suite, declared: Mapping[str, Target], tree: Tree, deployed: LiveBaseline | None, *, only_deployed: bool
) -> dict[str, Target]:
    at_addresses = deployed.targets if deployed else {}
    targets = {}
    for name in suite.targets:
        if name in at_addresses and name in declared:
            if deployed and deployed.is_discovered:  # that commit's secrets go only to its own `allowed_hosts`
                at_preview([declared[name]], at_addresses[name].config.url or "", suite.path, deployed.redactor)
            targets[name] = with_sent_settings(at_addresses[name], declared[name])
        elif name in at_addresses:
            targets[name] = at_addresses[name]
        elif name in declared and not only_deployed:
            tools = suite.targets[name].placeholder_for_tools
            targets[name] = replace(declared[name], tree=tree, placeholder_for_tools=tools)
    return targets


def _install_command(document: Document | None, suite: Suite) -> str | None:
    theirs = document.value.get("install") if document else None
    if isinstance(theirs, str) and theirs.strip():
        return str(theirs)
    return suite.config.install


def _with_its_files(baseline: RefBaseline, suite: Suite, command: str | None, machine: Machine) -> RefBaseline:
    """With what is known of its files and packages before anything runs there."""
    tree, own = baseline.tree, baseline.own_targets
    if not (own or baseline.external_suites):  # nothing comes from its files, so they need not be compared
        return baseline
    has_program = any(target.protocol.runs_from_workspace for target in own)
    runs_code = has_program or baseline.server or baseline.external_suites
    found = differences(tree)
    side: dict[str, object] = {
        "is_under_test": bool(own) and not differs_from(tree.commit, tree.workspace),
        "shares": _what_it_shares(baseline, suite, found, machine),
    }
    notes: tuple[str, ...] = ()
    if runs_code:
        baseline.folder.mkdir(parents=True, exist_ok=True)
        install.copy_env_files(tree, found)
        if tree.lost_submodules:
            cause = f"its version of the submodule {listed(tree.lost_submodules)} is not to be had"
            side["flaw"] = Flaw(cause=cause, advice="Check out with `fetch-depth: 0` and `submodules: recursive`")
        elif command is None:
            install.share_packages(tree, found)
            side |= {"flaw": packages.why_shared_without_install(found), "lacks": install.what_it_lacks(tree, found)}
    isolation.refuse_shared_files(own, baseline.external_suites, baseline.server, baseline.folder, tree)
    if side["is_under_test"]:
        notes = ("`baseline-ref` is the very commit under test, so every failure is also the baseline's.",)
    return replace(
        baseline,
        install=command if runs_code else None,
        differences=found,
        side=baseline.side.model_copy(update=side),
        notes=notes,
    )


def _what_it_shares(baseline: RefBaseline, suite: Suite, found: Differences, machine: Machine) -> Flaw | None:
    own = baseline.own_targets
    if found.workflows and (own or baseline.external_suites):
        return Flaw(
            cause=f"it runs under this pull request's `{found.workflows[0]}`, with its variables",
            advice="Record a baseline on the base branch first, or change the workflow in a pull request of its own",
        )
    if baseline.server or not own:
        return None
    at_url = any(external_suites_at_url(suite, target.name) for target in own)
    if at_url or (machine.environ.get(URL_VARIABLE) and any(map(reads_url, suite.external_suites))):
        return Flaw(cause="its tests call the same address as this commit's", advice="Add `baseline-url`")
    return None
