"""What `calibrate` and `audit` print and write. Each returns its exit code."""

from collections.abc import Iterable
from pathlib import Path

from evalgate.base.errors import UsageError, writing
from evalgate.base.files import replace_file
from evalgate.base.records import EXIT_CODES
from evalgate.base.text import counted
from evalgate.config.settings import Settings
from evalgate.gate.agreement import distrust
from evalgate.run.plan import judges_of
from evalgate.suite.types import Suite
from evalgate.trust import calibration
from evalgate.trust.audit import Audit
from evalgate.trust.given import GradeGiven


def calibrate(suite: Suite, settings: Settings, grade: GradeGiven) -> int:
    if not any(eval_.labelled and not eval_.skip for eval_ in suite.evals):
        advice = "`evalgate calibrate --sample DIR` writes a run's replies out for people to label"
        raise UsageError(f"{suite.path}: no selected eval has `labels`. {advice}.")
    for note in suite.notes:
        settings.console.warn(note)
    found = calibration.calibrate(suite, judges_of(suite, settings), grade)
    _show("calibration.json", calibration.as_json(found), calibration.in_lines(found), settings)
    for cause in distrust(found.tables, suite.gate.min_kappa) if suite.gate.min_kappa else ():
        settings.console.warn(f"a run would be inconclusive: {cause.partition('. ')[0]}.")
    return EXIT_CODES["inconclusive" if any(table.ungraded for table in found.tables.values()) else "passed"]


def sample(folder: Path, size: int, suite: Suite, settings: Settings) -> int:
    from evalgate.trust.sample import write_samples  # which loads openpyxl

    for path, rows in write_samples(folder, suite, size, settings.options.out_path):
        settings.console.say(f"Wrote {counted(rows, 'row')} to {path}.")
    settings.console.say("Fill in `label` with pass or fail, and name the file under its eval's `labels`.")
    return 0


def audit(found: Audit, settings: Settings, *, judge: bool) -> int:
    calls = counted(found.calls_needed, "call")
    if found.calls_needed:
        settings.console.say(f"Judging the rest takes {calls} to a model{'' if judge else '; `--judge` makes them'}.")
    if found.calls_needed and judge:
        found.judge()
    _show("audit.json", found.as_json(), found.in_lines(), settings)
    if any(each.is_blind for each in found.evals.values()):
        return EXIT_CODES["failed"]
    if not found.is_whole:
        settings.console.warn("some of the spoiled conversations could not be graded.")
    return EXIT_CODES["passed" if found.is_whole else "inconclusive"]


def _show(name: str, content: str, lines: Iterable[str], settings: Settings) -> None:
    path = settings.options.out_path / name
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, [content])
    settings.console.say("\n".join([*lines, f"All of it is in {path}."]))
