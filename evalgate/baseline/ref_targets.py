"""The targets as the commit of `baseline-ref` has them, and the set-ups in which the two sides could not differ."""

from dataclasses import replace

from evalgate.base.errors import UsageError
from evalgate.config.options import Options
from evalgate.config.runtime import Machine
from evalgate.config.yaml_source import Document
from evalgate.net.urls import is_loopback
from evalgate.suite.addresses import server_for, targets_of
from evalgate.suite.config_file import read_config
from evalgate.suite.external import reads_url
from evalgate.suite.types import Eval, Suite
from evalgate.targets.config import ServerConfig
from evalgate.targets.target import Target

SENT_SETTINGS = ("model", "system", "body")


def read_targets(
    document: Document, options: Options, machine: Machine, *, awaits_preview: bool
) -> tuple[dict[str, Target], ServerConfig | None]:
    """The targets and the server of a config in that commit's tree. Raises UsageError."""
    options = replace(options, agent=None)
    settings = {key: document.value[key] for key in ("target", "targets", "server") if key in document.value}
    document = replace(document, value=settings)
    file = read_config(document, options, machine, calls_agent=True, awaits_preview=awaits_preview)
    targets, problems = targets_of(file, options, machine.console.redactor)
    if file.problems or problems:
        raise UsageError.of([*file.problems, *problems])
    return targets, server_for(file, targets, options)


def with_sent_settings(deployed: Target, theirs: Target) -> Target:
    """A deployment of the base branch, which is sent what that branch's config sends."""
    if deployed.config.protocol != theirs.config.protocol:
        return theirs.changed(url=deployed.config.url, agent=deployed.config.agent)
    settings = {key: getattr(theirs.config, key) for key in (*SENT_SETTINGS, "system_file")}
    if deployed.protocol.addressed_by == "agent":  # the agent's version has its own model
        del settings["model"]
    return deployed.changed(**settings)


def why_sides_are_alike(theirs: Target, server: ServerConfig | None, suite: Suite, options: Options) -> str | None:
    """Completes "target `name` ..."."""
    config, ours = theirs.config, suite.targets[theirs.name]
    if theirs.protocol.runs_from_workspace or (server and is_loopback(config.url)):
        return None
    for eval_ in external_suites_at_url(suite, theirs.name):
        if suite.file.awaits_preview or (_may_be_preview(suite, options) and not _has_own_prompts(eval_)):
            return f"would be the same deployment on both sides of eval `{eval_.id}`"
    if theirs.name not in suite.called_targets:
        return None

    if not theirs.calls_agent:
        return "calls no agent"
    if theirs.protocol.addressed_by == "url" and (suite.file.awaits_preview or not config.url):
        return "would be this commit's own preview on both sides"
    if config.system or ours.config.system or not theirs.is_same_as(ours):
        return None
    chooses_model = "system" in theirs.protocol.keys and (config.model or config.agent)
    if chooses_model and not (config.url and _may_be_preview(suite, options)):
        return None
    return "is only a URL, so the two sides could not differ"


def external_suites_at_url(suite: Suite, target: str) -> list[Eval]:
    """Those that are told an address for this target, and read it."""
    is_told = suite.targets[target].config.url or suite.file.awaits_preview
    return [eval_ for eval_ in suite.external_suites if is_told and target in eval_.targets and reads_url(eval_)]


def _has_own_prompts(eval_: Eval) -> bool:
    return eval_.external is not None and eval_.external.tool == "promptfoo"


def _may_be_preview(suite: Suite, options: Options) -> bool:
    """A URL from a flag or a variable may be this commit's preview, which would excuse all its own failures."""
    written = suite.file.document.value
    return bool(options.url) or "${" in str([written.get("target"), written.get("targets")])
