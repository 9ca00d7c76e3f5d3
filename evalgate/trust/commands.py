"""What `calibrate` and `audit` print and write. Each returns its exit code."""

from collections.abc import Iterable
from pathlib import Path

from evalgate.base.errors import UsageError, writing
from evalgate.base.files import replace_file
from evalgate.base.records import EXIT_CODES
from evalgate.base.text import counted
from evalgate.config.runtime import Machine
from evalgate.gate.agreement import min_kappa_problems
from evalgate.suite.plan import judges_of
from evalgate.suite.types import Suite
from evalgate.trust import calibration
from evalgate.trust.audit import Audit


def calibrate(suite: Suite, out: Path, machine: Machine) -> int:
    if not calibration.labelled_evals(suite):
        advice = "`evalgate calibrate --sample DIR` writes a run's replies out for people to label"
        raise UsageError("no selected eval has `labels`", advice, where=suite.path)
    for note in suite.notes:
        machine.console.warn(note)

    result = calibration.calibrate(suite, judges_of(suite, machine.console.redactor), machine)
    _write_and_print(out / "calibration.json", result.as_json(), result.as_lines(), machine)
    if suite.gate.min_kappa:
        for problem in min_kappa_problems(result.tables, suite.gate.min_kappa):
            machine.console.warn(f"a run would be inconclusive: {problem.cause}.")
    if any(table.ungraded for table in result.tables.values()):
        return EXIT_CODES["inconclusive"]
    return EXIT_CODES["passed"]


def sample(folder: Path, size: int, suite: Suite, out: Path, machine: Machine) -> int:
    from evalgate.trust.sample import write_samples  # which loads openpyxl

    for path, rows in write_samples(folder, suite, size, out):
        machine.console.say(f"Wrote {counted(rows, 'row')} to {path}.")
    machine.console.say("Fill in `label` with pass or fail, and name the file under its eval's `labels`.")
    return 0


def audit(result: Audit, out: Path, machine: Machine, *, judge: bool) -> int:
    if result.calls_needed:
        cost = f"Judging the rest takes {counted(result.calls_needed, 'call')} to a model"
        if judge:
            machine.console.say(f"{cost}.")
            result.judge()
        else:
            machine.console.say(f"{cost}; `--judge` makes them.")

    _write_and_print(out / "audit.json", result.as_json(), result.as_lines(), machine)
    if any(eval_audit.is_blind for eval_audit in result.evals.values()):
        return EXIT_CODES["failed"]
    if not result.is_complete:
        machine.console.warn("some of the spoiled conversations could not be graded.")
        return EXIT_CODES["inconclusive"]
    return EXIT_CODES["passed"]


def _write_and_print(path: Path, content: str, lines: Iterable[str], machine: Machine) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, [content])
    machine.console.say("\n".join([*lines, f"All of it is in {path}."]))
