"""What evalgate adds to a suite that passes, to a large one, and to confirm a regression.

See docs/reference/performance.md.

python -m benchmarks.suites .interop/suites    # as tests/interop/setup/suites.sh installs it
"""

import argparse
import compileall
import json
import os
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import HERE, evalgate, measure, results

CASES = 500
JUNIT_TESTS = 20_000
MOST_MB = 150
MOST_TIMES_THE_SUITE = 3
VITEST = "vitest run --reporter=junit --outputFile=out.xml"
TESTS = [{"vars": {"q": f"q{number}"}, "assert": [{"type": "contains", "value": "q"}]} for number in range(CASES)]
FILES = {
    "promptfooconfig.json": json.dumps({"prompts": ["{{q}}"], "providers": ["echo"], "tests": TESTS}),
    "test_a.py": f"import pytest\n@pytest.mark.parametrize('n', range({CASES}))\ndef test_a(n): assert n >= 0",
    "a.test.js": f"import {{ test }} from 'vitest'; test.for([...Array({CASES}).keys()])('%i', () => {{}});",
}
# Each tool's own command, and the eval that runs it.
TOOLS = {
    "promptfoo": (
        "promptfoo eval -c promptfooconfig.json --no-cache --no-share --no-table --no-write -o out.json",
        {"promptfoo": "promptfooconfig.json"},
    ),
    "pytest": ("pytest test_a.py", {"pytest": "test_a.py"}),
    "vitest": (VITEST, {"junit": {"command": VITEST, "file": "out.xml"}}),
}
QUIET = ("PROMPTFOO_DISABLE_TELEMETRY", "PROMPTFOO_DISABLE_UPDATE", "PYTEST_DISABLE_PLUGIN_AUTOLOAD")


DEEPEVAL_TESTS = """
import os
import pytest
from deepeval import assert_test
from deepeval.metrics import ExactMatchMetric
from deepeval.test_case import LLMTestCase

@pytest.mark.parametrize("number", range(10))
def test_answer(number):
    answer = "wrong" if number == 3 and "BROKEN" in os.environ else "right"
    assert_test(LLMTestCase(input="question", actual_output=answer, expected_output="right"), [ExactMatchMetric()])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tools", type=lambda text: Path(text).resolve())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    given = parser.parse_args()
    compileall.compile_dir(HERE.parent / "evalgate", quiet=1)
    bins = [str(given.tools / folder) for folder in ("python/bin", "node/bin", "node_modules/.bin")]
    env = {"PATH": os.pathsep.join([*bins, os.defpath])}
    for part in given.only:
        with tempfile.TemporaryDirectory() as name:
            Path(name, "node_modules").symlink_to(given.tools / "node_modules")
            PARTS[part](Path(name), env, given.rounds)


def write_config(folder: Path, eval_: dict, **settings: object) -> None:
    (folder / "evalgate.yml").write_text(json.dumps({"evals": [{"id": "e", **eval_}], **settings}))


def require(holds: bool, folder: Path) -> None:
    if not holds:
        raise SystemExit((folder / "log").read_text()[-2000:])


def time_added(folder: Path, env: dict[str, str], rounds: int) -> None:
    env = env | dict.fromkeys(QUIET, "1")
    print(f"| {CASES} cases | By itself | Under evalgate | Added |\n|:--|--:|--:|--:|")
    for file, content in FILES.items():
        (folder / file).write_text(content)
    for tool, (command, eval_) in TOOLS.items():
        write_config(folder, eval_)
        pairs = [[measure(words, folder, env).wall_s for words in (command.split(), evalgate())] for _ in range(rounds)]
        require(results(folder)["counts"]["passed"] == CASES, folder)
        alone, gated = map(median, zip(*pairs, strict=True))
        print(f"| {tool} | {alone:.1f} s | {gated:.1f} s | {median(b - a for a, b in pairs):.1f} s |", flush=True)


def memory_of_junit(folder: Path, env: dict[str, str], rounds: int) -> None:
    """One test in a hundred fails, and each prints a kilobyte."""
    with (folder / "given.xml").open("w") as report:
        report.write("<testsuites><testsuite>")
        for number in range(JUNIT_TESTS):
            failure = '<failure type="AssertionError" message="wrong"/>' if number % 100 == 0 else ""
            names = f'classname="shop.Test{number // 50}" name="answers question {number}"'
            report.write(f'<testcase {names} time="0.1">{failure}<system-out>{"x" * 1000}</system-out></testcase>')
        report.write("</testsuite></testsuites>")
    write_config(folder, {"junit": {"command": "cp given.xml out.xml; exit 1", "file": "out.xml"}})
    runs = [measure(evalgate(), folder, env) for _ in range(rounds)]
    require(results(folder)["counts"]["passed"] == JUNIT_TESTS * 0.99, folder)
    peak_mb = max(run.peak_mb for run in runs)
    print(f"{JUNIT_TESTS:,} JUnit tests: {peak_mb:.0f} MB at most, {median(run.cpu_s for run in runs):.1f} s CPU")
    if peak_mb >= MOST_MB:
        raise SystemExit(f"That is not under {MOST_MB} MB.")


def cost_of_confirming(folder: Path, env: dict[str, str], rounds: int) -> None:
    """One of ten tests falls to 0%. No model is called, so the suite's time is nearly all start-up."""
    env = env | {"DEEPEVAL_TELEMETRY_OPT_OUT": "1"}
    (folder / "test_a.py").write_text(DEEPEVAL_TESTS)
    write_config(folder, {"pytest": "test_a.py"}, gate={"mode": "regression"})
    measure(evalgate("--repeats", "5", "--out", "base"), folder, env)
    env["BROKEN"] = "1"
    commands = ["pytest", "test_a.py"], evalgate("--baseline", "base")
    pairs = [[measure(words, folder, env).cpu_s for words in commands] for _ in range(rounds)]
    regressed = [case for case in results(folder)["cases"] if case["change"] == "regressed"]
    require(len(regressed) == 1, folder)
    alone, gated = map(median, zip(*pairs, strict=True))
    ratio = median(gated_s / alone_s for alone_s, gated_s in pairs)
    trials = regressed[0]["trials"]
    print(f"DeepEval: {alone:.1f} s CPU by itself, {gated:.1f} s to confirm in {trials} trials; ratio {ratio:.2f}")
    if ratio > MOST_TIMES_THE_SUITE:
        raise SystemExit(f"That is more than {MOST_TIMES_THE_SUITE} times.")


PARTS = {"added": time_added, "junit": memory_of_junit, "deepeval": cost_of_confirming}

if __name__ == "__main__":
    main()
