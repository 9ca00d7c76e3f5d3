"""What the speed and load benchmarks share: the agent, the suite, and a measured process."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent.absolute()
CONFIG = """\
evals:
  - id: say
    dataset: rows.jsonl
    assert:
      - contains: "{{ expected }}"
"""


@dataclass(frozen=True)
class Measured:
    wall_s: float
    cpu_s: float
    peak_mb: float


@contextmanager
def agent(*flags: str) -> Iterator[str]:
    with subprocess.Popen([sys.executable, HERE / "agent.py", *flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1/chat/completions"
        finally:
            process.kill()


def write_suite(folder: Path, cases: int, wrong_every: int | None = None) -> None:
    with (folder / "rows.jsonl").open("w") as rows:
        for number in range(cases):
            expected = "something else" if wrong_every and number % wrong_every == 0 else f"answer {number}"
            print(json.dumps({"input": f"say answer {number}", "expected": expected}), file=rows)
    (folder / "evalgate.yml").write_text(CONFIG)


def evalgate(*flags: str) -> list[str]:
    return [str(Path(sys.executable).with_name("evalgate")), "run", *flags]


def results(folder: Path) -> dict:
    return json.loads((folder / "evalgate-results/results.json").read_text())


def measure(command: Sequence[str], folder: Path, env: Mapping[str, str] | None = None) -> Measured:
    """One whole process. Its output goes to `log` in the folder."""
    with (folder / "log").open("w") as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=os.environ | dict(env or {}), stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    return Measured(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
