"""The files through which a step speaks to the runner and to later steps."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from evalgate.config.runtime import Machine
from evalgate.report.report import Report
from evalgate.store.folder import MANIFEST, OUTPUTS, RECORD_FILES
from evalgate.store.images import IMAGES


def outputs_of(report: Report, results: Path, workspace: Path) -> dict[str, object]:
    counts = report.decision.counts
    pass_rate = "" if counts.pass_rate is None else counts.pass_rate
    suite_changed = "true" if report.decision.edits else "false"
    return {
        "verdict": report.decision.verdict,
        "passed": counts.passed,
        "failed": counts.behavior_failure,
        "errored": counts.infrastructure_failure,
        "skipped": counts.skipped,
        "pass-rate": pass_rate,
        "suite-changed": suite_changed,
        "report-url": report.manifest.presentation.report_url or "",
        # Later steps run outside the container, where its paths mean nothing.
        "results-path": os.path.relpath(results, workspace),
    }


def write_step_outputs(outputs: Mapping[str, object], machine: Machine) -> None:
    end = f"end-{secrets.token_hex(16)}"  # so that no value can forge another output
    text = "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items())
    _append("GITHUB_OUTPUT", text, machine)


def write_step_summary(text: str, machine: Machine) -> None:
    _append("GITHUB_STEP_SUMMARY", text, machine)


def _append(variable: str, text: str, machine: Machine) -> None:
    path = machine.environ.get(variable)
    if not path:
        return
    try:
        with open(path, "a", encoding="utf-8", errors="replace", newline="\n") as file:
            file.write(text)
    except OSError as error:
        machine.console.warn(f"could not write to {variable}: {error.strerror}.")


def hand_over(out: Path, workspace: Path) -> None:
    """Gives what the run wrote to the workspace's owner.

    The container runs as root, and root's files would block later steps and a self-hosted runner's clean-up.
    """
    with suppress(OSError):
        owner = workspace.stat()
        for path in _paths_written(out.resolve(), workspace.resolve()):
            with suppress(OSError):
                if path.lstat().st_uid == os.geteuid() != owner.st_uid:
                    os.lchown(path, owner.st_uid, owner.st_gid)


def _paths_written(out: Path, workspace: Path) -> Iterator[Path]:
    """Goes by name, since `out` may be a folder that holds other things too."""
    if not out.is_relative_to(workspace):
        return
    for folder in (out, *out.parents):
        if folder.is_relative_to(workspace):
            yield folder
    for name in (*OUTPUTS, *RECORD_FILES, IMAGES, MANIFEST):
        yield out / name
    for kept in (out / "previous", out / "refused", out / "foundry"):
        if not kept.is_symlink():
            yield kept
            yield from kept.rglob("*")
