"""The files through which a step speaks to the runner and to later steps."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from evalgate.config.settings import Settings
from evalgate.report.report import Report
from evalgate.store.folder import MANIFEST, OUTPUTS, RECORD_FILES


def outputs_of(report: Report, results: Path, workspace: Path) -> dict[str, object]:
    counts = report.decision.counts
    return {
        "verdict": report.decision.verdict,
        "passed": counts.passed,
        "failed": counts.behavior_failure,
        "errored": counts.infrastructure_failure,
        "skipped": counts.skipped,
        "pass-rate": "" if counts.pass_rate is None else counts.pass_rate,
        "suite-changed": "true" if report.decision.edits else "false",
        "report-url": report.manifest.report_url or "",
        # Later steps run outside the container, where its paths mean nothing.
        "results-path": os.path.relpath(results, workspace),
    }


def write_step_outputs(outputs: Mapping[str, object], settings: Settings) -> None:
    end = f"end-{secrets.token_hex(16)}"  # so that no value can forge another output
    _append("GITHUB_OUTPUT", "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items()), settings)


def write_step_summary(text: str, settings: Settings) -> None:
    _append("GITHUB_STEP_SUMMARY", text, settings)


def _append(variable: str, text: str, settings: Settings) -> None:
    try:
        if path := settings.environ.get(variable):
            with open(path, "a", encoding="utf-8", errors="replace", newline="\n") as file:
                file.write(text)
    except OSError as error:
        settings.console.warn(f"could not write to {variable}: {error.strerror}.")


def hand_over(out: Path, workspace: Path) -> None:
    """The container runs as root, and root's files would block later steps and a self-hosted runner's clean-up."""
    with suppress(OSError):
        owner = workspace.stat()
        for path in _written(out.resolve(), workspace.resolve()):
            with suppress(OSError):
                if path.lstat().st_uid == os.geteuid() != owner.st_uid:
                    os.lchown(path, owner.st_uid, owner.st_gid)


def _written(out: Path, workspace: Path) -> Iterator[Path]:
    """By name, since `out` may be a folder that holds other things too."""
    if not out.is_relative_to(workspace):
        return
    yield from (folder for folder in (out, *out.parents) if folder.is_relative_to(workspace))
    yield from (out / name for name in (*OUTPUTS, *RECORD_FILES, MANIFEST))
    for kept in (out / "previous", out / "refused", out / "foundry"):
        if not kept.is_symlink():
            yield from (kept, *kept.rglob("*"))
