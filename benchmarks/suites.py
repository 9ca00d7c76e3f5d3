"""Times each tool by itself and under evalgate, on a suite that passes. See docs/performance.md.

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tools", type=lambda text: Path(text).resolve())
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    compileall.compile_dir(HERE.parent / "evalgate", quiet=1)
    bins = [str(given.tools / each) for each in ("python/bin", "node/bin", "node_modules/.bin")]
    env = dict.fromkeys(QUIET, "1") | {"PATH": os.pathsep.join([*bins, os.defpath])}
    print(f"| {CASES} cases | By itself | Under evalgate | Added |\n|:--|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("node_modules").symlink_to(given.tools / "node_modules")
        for file, content in FILES.items():
            (folder / file).write_text(content)
        for tool, (command, eval_) in TOOLS.items():
            (folder / "evalgate.yml").write_text(json.dumps({"evals": [{"id": "e", **eval_}]}))
            rounds = [
                [measure(each, folder, env).wall_s for each in (command.split(), evalgate())]
                for _ in range(given.rounds)
            ]
            if results(folder)["counts"]["passed"] != CASES:
                raise SystemExit((folder / "log").read_text()[-2000:])
            alone, gated = map(median, zip(*rounds, strict=True))
            print(f"| {tool} | {alone:.1f} s | {gated:.1f} s | {median(b - a for a, b in rounds):.1f} s |", flush=True)


if __name__ == "__main__":
    main()
