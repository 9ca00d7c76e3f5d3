"""Settles where each target is, and which of them may be sent secrets."""

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from urllib.parse import parse_qsl, urljoin, urlsplit

from evalgate.base import limits
from evalgate.base.errors import UsageError
from evalgate.base.json_values import digest_of
from evalgate.base.records import Side
from evalgate.config.files import decode, read_bytes
from evalgate.config.settings import Settings
from evalgate.config.variables import hide_secrets_in, names_a_credential
from evalgate.net.urls import checked_url, is_loopback
from evalgate.suite.config_file import DEFAULT_TARGET, ConfigFile, by_target
from evalgate.suite.schema import ServerConfig
from evalgate.suite.types import Suite
from evalgate.targets.config import TargetConfig
from evalgate.targets.target import Target


def targets_of(file: ConfigFile, settings: Settings) -> tuple[dict[str, Target], list[str]]:
    """The targets, and what is wrong with their URLs and files."""
    config, server = file.config, file.config.server
    started_here = urljoin(server.url, "/") if server and server.url and not settings.discovering else None
    targets: dict[str, Target] = {}
    problems: list[str] = []
    for name, own in ({DEFAULT_TARGET: config.target} if config.target else config.targets).items():
        holds_secrets, folder = name in file.targets_with_secrets or own.auth is not None, file.document.path.parent
        try:
            own = _with_system_file(own, file)
        except UsageError as error:
            problems += error.problems
        targets[name] = target = Target(name, own, holds_secrets, _variables(file, name, own.url), folder)
        if mistake := not settings.calls_no_agent and target.protocol.mistake_in(folder):
            problems.append(f"{file.document.where(('target',) if config.target else ('targets', name))}: {mistake}.")
        url = own.url or (started_here if target.protocol.addressed_by == "url" else None)
        try:
            targets[name] = at_url(target, url, settings) if url else target
        except UsageError as error:
            at = ("target", "url") if config.target else ("targets", name, "url")
            if "${" not in (url or ""):  # an unset variable has been named already
                problems.append(str(error) if settings.options.url else f"{file.document.where(at)}: {error}")
    return targets, problems


def _with_system_file(config: TargetConfig, file: ConfigFile) -> TargetConfig:
    if config.system_file is None:
        return config
    path = file.document.path.parent / config.system_file
    # With the same line ends on every system, so that the digest is the same too.
    text = decode(read_bytes(path, limits.MIB), path, file.document.notes).replace("\r\n", "\n").strip()
    if not text:
        raise UsageError(f"{path}: is empty, so there is no system prompt. Fill it in, or remove `system_file`.")
    return config.model_copy(update={"system": text})


def _variables(file: ConfigFile, name: str, url: str | None) -> str:
    """What shapes a target's answers, but is masked in its digest or stands under `server`."""
    expansion, server = file.expansion, file.config.server
    masked = expansion.settings_under(("target",) if file.config.target else ("targets", name))
    app = {"command": server.command, **server.env} if server else {}
    named = [*parse_qsl((url or "").partition("?")[2]), *app.items()]
    settings = [(key, expansion.credentials.text(value)) for key, value in named if not names_a_credential(key)]
    return digest_of([masked, settings])[:16]


def without_self_baselines(suite: Suite) -> Suite:
    """A deployment would excuse all its own failures."""
    same = [
        name
        for name, target in suite.baseline_targets.items()
        if not target.at_commit and target.is_same_as(suite.targets[name])
    ]
    others = {name: target for name, target in suite.baseline_targets.items() if name not in same}
    note = "The live baseline of `{}` is the very deployment under test, with the same settings, so it excuses nothing."
    return replace(suite, baseline_targets=others, notes=(*suite.notes, *map(note.format, same)))


def server_for(file: ConfigFile, targets: Mapping[str, Target], settings: Settings) -> ServerConfig | None:
    """The app to start, with its URL. None is started for a run that is pointed at a deployment."""
    server = file.config.server
    urls = [each.config.url for each in targets.values() if each.config.url]
    deployed = settings.options.url and not any(map(is_loopback, urls))
    if server is None or deployed or settings.discovering:
        return None
    if not (server.url or urls):
        advice = "Set the target's `url`."
        raise UsageError(f"{file.document.where(('server',))}: nothing says where the app answers. {advice}")
    return server.model_copy(update={"url": server.url or urls[0]})


def at_url(target: Target, url: str, settings: Settings) -> Target:
    try:
        url = checked_url(url)
    except ValueError as error:
        raise UsageError(f"target `{target.name}`: {error}.") from None
    hide_secrets_in(url, settings.console.redactor)
    return target.changed(url=url)


def live_baseline(targets: Mapping[str, Target], settings: Settings) -> dict[str, Target]:
    options = settings.options
    urls = by_target(options.baseline_url, _addressed_by("url", targets), "baseline-url")
    given = options.baseline_agent.split(",") if options.baseline_agent else ()
    agents = by_target(given, _addressed_by("agent", targets), "baseline-agent")
    by_url = {name: at_url(targets[name], url, settings) for name, url in urls.items()}
    return by_url | {name: targets[name].changed(agent=agent, model=None) for name, agent in agents.items()}


def at_discovered(suite: Suite, url: str, settings: Settings, side: Side = "head") -> Suite:
    """Point the targets that have no URL, or a live baseline for all, at a deployment that was discovered."""
    names = suite.targets_without_url if side == "head" else _addressed_by("url", suite.targets)
    found = {name: at_url(suite.targets[name], url, settings) for name in names}
    for name, target in found.items():
        # Whoever can create a deployment chooses this URL.
        host = urlsplit(url.strip()).hostname or ""
        if target.holds_secrets and not any(fnmatchcase(host, _host(each)) for each in target.config.allowed_hosts):
            raise UsageError(
                f"{suite.path}: the preview was discovered at `{host}`, and target `{name}` sends secrets, "
                "which go only to hosts in its `allowed_hosts`. Add a pattern that matches your own previews alone."
            )
    if side == "head":
        return replace(suite, targets={**suite.targets, **found})
    return replace(suite, baseline_targets=found)


def _addressed_by(key: str, targets: Mapping[str, Target]) -> list[str]:
    return [name for name, target in targets.items() if target.protocol.addressed_by == key]


def _host(pattern: str) -> str:
    return urlsplit(pattern if "//" in pattern else f"//{pattern}").hostname or ""
