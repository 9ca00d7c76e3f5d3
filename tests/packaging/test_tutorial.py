"""The tutorial does what it says. tests/interop/test_tutorial.py also runs its first step, the install."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fakes.github import BASE, MERGE
from tests.fakes.runner import ROOT, Runner
from tests.packaging.tutorial import Block, blocks, follow
from tests.packaging.workflow import load
from tests.project import BASE_ENVIRONMENT

pytestmark = pytest.mark.slow


def archive(remote, ref, *options):
    return subprocess.run(["git", "-C", remote, "archive", *options, ref], capture_output=True, check=True).stdout


def test_the_tutorial_leads_to_a_red_status_and_then_a_green_one(tmp_path, github):
    install, *steps = blocks()
    assert "pip install" in install.commands
    (program := tmp_path / "bin/evalgate").parent.mkdir()
    program.write_text(f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec "{sys.executable}" -m evalgate "$@"\n')
    program.chmod(0o755)
    path = os.pathsep.join([str(program.parent), str(Path(sys.executable).parent), BASE_ENVIRONMENT["PATH"]])

    remote = follow([Block("mkdir shop\ncd shop\n"), *steps], tmp_path, BASE_ENVIRONMENT | {"PATH": path})

    github.trees[BASE] = archive(remote, "main", "--format=tar.gz", "--prefix=shop/")
    for number, head in enumerate(["new-answers~1", "new-answers"]):
        (workspace := tmp_path / f"workspace-{number}").mkdir()
        for ref in ("main", head):  # GitHub's merge of the two
            subprocess.run(["tar", "-x", "-C", workspace], input=archive(remote, ref), check=True)
        job = load(workspace / ".github/workflows/evals.yml")["jobs"]["evals"]
        step = job["steps"][-1]
        assert step["uses"] == "org/evalgate/host@v1"
        github.permissions = job["permissions"]
        runner = Runner(github, workspace)
        runner.checkout(MERGE)
        runner.run(step["with"] | {"pr-number": ""}, env={"PATH": path})

    assert github.states() == ["pending", "failure", "pending", "success"]
    assert len(github.comments) == 1
