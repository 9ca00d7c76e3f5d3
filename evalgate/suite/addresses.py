"""Resolves where each target is, and which of them may be sent secrets."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import parse_qsl, urljoin, urlsplit

from evalgate.base import limits
from evalgate.base.errors import Problem, UsageError
from evalgate.base.json_values import digest_of
from evalgate.base.redaction import Redactor
from evalgate.config.files import decode, read_bytes
from evalgate.config.options import Options
from evalgate.config.variables import hide_secrets_in, names_a_credential
from evalgate.config.yaml_source import Location
from evalgate.net.urls import checked_url, is_loopback
from evalgate.suite.config_file import DEFAULT_TARGET, ConfigFile
from evalgate.targets.config import ServerConfig, TargetConfig
from evalgate.targets.target import Target


def targets_of(file: ConfigFile, options: Options, redactor: Redactor) -> tuple[dict[str, Target], list[Problem]]:
    """The targets, and what is wrong with their URLs and files."""
    configs = {DEFAULT_TARGET: file.config.target} if file.config.target else file.config.targets
    folder = file.document.path.parent
    server_root = _server_root(file)
    targets: dict[str, Target] = {}
    problems: list[Problem] = []
    for name, config in configs.items():
        location = _location_of(name, file)
        try:
            config = _with_system_file(config, file)
        except UsageError as error:
            problems += error.problems
        holds_secrets = name in file.targets_with_secrets or config.auth is not None
        target = Target(name, config, holds_secrets, _variables_digest(file, location, config.url), folder)
        targets[name] = target
        if file.calls_agent and (mistake := target.protocol.mistake_in(folder)):
            problems.append(Problem(str(mistake), where=file.document.where(location)))

        url = config.url
        if not url and target.protocol.addressed_by == "url":
            url = server_root
        if not url:
            continue
        try:
            targets[name] = at_url(target, url, redactor)
        except UsageError as error:
            if "${" not in url:  # an unset variable has been reported already
                where = None if options.url else file.document.where((*location, "url"))
                problems += [replace(problem, where=where) for problem in error.problems]
    return targets, problems


def _location_of(name: str, file: ConfigFile) -> Location:
    if file.config.target:
        return ("target",)
    return ("targets", name)


def _server_root(file: ConfigFile) -> str | None:
    """Where the app that this run starts will answer."""
    server = file.config.server
    if server is None or not server.url or file.awaits_preview:
        return None
    return urljoin(server.url, "/")


def _with_system_file(config: TargetConfig, file: ConfigFile) -> TargetConfig:
    if config.system_file is None:
        return config
    path = file.document.path.parent / config.system_file
    # With the same line ends on every system, so that the digest is the same too.
    text = decode(read_bytes(path, limits.MIB), path, file.document.notes).replace("\r\n", "\n").strip()
    if not text:
        raise UsageError("is empty, so there is no system prompt", "Fill it in, or remove `system_file`", where=path)
    return config.model_copy(update={"system": text})


def _variables_digest(file: ConfigFile, location: Location, url: str | None) -> str:
    """A digest of what shapes a target's answers, but is masked in the target's own digest or stands under `server`."""
    masked = file.expansion.settings_under(location)
    named = parse_qsl((url or "").partition("?")[2])
    if server := file.config.server:
        named += {"command": server.command, **server.env}.items()
    settings = [(key, file.expansion.credentials.text(value)) for key, value in named if not names_a_credential(key)]
    return digest_of([masked, settings])[:16]


def server_for(file: ConfigFile, targets: Mapping[str, Target], options: Options) -> ServerConfig | None:
    """The app to start, with its URL. None is started for a run that is pointed at a deployment."""
    server = file.config.server
    urls = [target.config.url for target in targets.values() if target.config.url]
    deployed = options.url and not any(map(is_loopback, urls))
    if server is None or deployed or file.awaits_preview:
        return None
    if not (server.url or urls):
        where = file.document.where(("server",))
        raise UsageError("nothing says where the app answers", "Set the target's `url`", where=where)
    return server.model_copy(update={"url": server.url or urls[0]})


def at_url(target: Target, url: str, redactor: Redactor) -> Target:
    try:
        url = checked_url(url)
    except ValueError as error:
        raise UsageError(f"target `{target.name}`: {error}") from None
    hide_secrets_in(url, redactor)
    return target.changed(url=url)


def at_preview(targets: Iterable[Target], url: str, config_path: Path, redactor: Redactor) -> dict[str, Target]:
    """Points targets at a deployment that the action found. Whoever can create a deployment chooses this URL."""
    placed = {}
    for target in targets:
        placed[target.name] = at_url(target, url, redactor)
        host = urlsplit(url.strip()).hostname or ""
        is_allowed = any(fnmatchcase(host, _host(pattern)) for pattern in target.config.allowed_hosts)
        if target.holds_secrets and not is_allowed:
            raise UsageError(
                f"the preview was discovered at `{host}`, and target `{target.name}` sends secrets, "
                "which go only to hosts in its `allowed_hosts`",
                "Add a pattern that matches your own previews alone",
                where=config_path,
            )
    return placed


def _host(pattern: str) -> str:
    """The host of an item of `allowed_hosts`, which may be written as a URL."""
    if "//" not in pattern:
        pattern = f"//{pattern}"
    return urlsplit(pattern).hostname or ""
