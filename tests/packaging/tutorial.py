"""Follows docs/tutorial.md in one shell, as a new user would, with a local repository in GitHub's place."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
_GIT = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"} | {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Test"), ("EMAIL", "test@example.com"))
}
_PASSED, _FAILED = "passed", "behavior_failure"
_BEFORE = {"refund": _PASSED, "faq/shipping": _PASSED, "faq/gifts": _FAILED}
_HARMLESS = dict.fromkeys(_BEFORE, "unchanged")
# For each `evalgate run` of the page: what became of each case, and how it compares with the baseline.
_RUNS = [
    ({"refund": _PASSED}, {}),
    ({"refund": _FAILED}, {}),
    (_BEFORE, {}),
    (_BEFORE, _HARMLESS),
    (_BEFORE | {"refund": _FAILED}, _HARMLESS | {"refund": "regressed"}),
    (_BEFORE, _HARMLESS),
]


@dataclass
class Block:
    """Commands, and what the text after them promises."""

    commands: str
    headline: str | None = None
    code: int = 0


def blocks():
    page = PAGE.read_text("utf-8")
    found = re.findall(r"^```sh\n(.*?)^```\n(.*?)(?=^```|\Z)", page, re.DOTALL | re.MULTILINE)
    assert page.count("```") == 2 * len(found), "the page has a block that nothing runs"
    for commands, text in found:
        promise = re.search(r"`(evalgate \w+)`\s+and\s+exit\s+code\s+(\d)", text)
        yield Block(commands, promise[1], int(promise[2])) if promise else Block(commands)


def follow(steps, folder, env):
    """Runs the blocks in `folder`, holds each to its promise, and gives the repository that they pushed to."""
    notes, remote = folder / "notes", folder / "remote.git"
    notes.mkdir()
    env = env | _GIT | {"NOTES": str(notes), "REPOSITORY_URL": str(remote)}
    subprocess.run(["git", "init", "--quiet", "--bare", remote], env=env, check=True)
    script = "".join(_noted(number, block) for number, block in enumerate(steps))
    subprocess.run(["bash", "-c", script], cwd=folder, env=env, stdin=subprocess.DEVNULL, timeout=900)

    runs = []
    for number, block in enumerate(steps):
        log = (notes / f"{number}.log").read_text("utf-8")
        failures = (notes / f"{number}.failures").read_text("utf-8").splitlines()
        expected = [f"{block.code} {block.commands.splitlines()[-1]}"] if block.code else []
        assert failures == expected, f"{failures}\n{block.commands}\n{log}"
        if block.headline:
            assert block.headline in log, log
            cases = json.loads((notes / f"{number}.json").read_text("utf-8"))["cases"]
            compared = cases if "--baseline" in block.commands else []
            runs.append(({c["id"]: c["disposition"] for c in cases}, {c["id"]: c["change"] for c in compared}))
    assert runs == _RUNS, runs
    assert "Refunds take 5 days." in (folder / "shop/evalgate-results/report.html").read_text("utf-8")
    return remote


def _noted(number, block):
    """Keeps the block's output, each command of it that failed, and its results."""
    note = f'"$NOTES"/{number}'
    return (
        f": > {note}.failures\n"
        f"trap 'echo \"$? $BASH_COMMAND\" >> {note}.failures' ERR\n"
        f"{{\n{block.commands}}} > {note}.log 2>&1\n"
        "trap - ERR\n" + (f"cp evalgate-results/results.json {note}.json\n" if block.headline else "")
    )
