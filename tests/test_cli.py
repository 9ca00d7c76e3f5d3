import os
import pty
import subprocess

import pytest

from evalgate.base.git import head_commit
from evalgate.demo.agent import serving
from tests.suites import suite


def test_the_demo_is_green_and_its_broken_agent_red(project):
    assert project.evalgate("demo").code == 0
    run = project.evalgate("demo", "--broken")
    failed = [case for case, disposition in run.dispositions.items() if disposition != "passed"]
    assert (run.code, failed) == (1, ["refund", "quotes/ten-lanterns", "quotes/twelve-tents"])
    assert "Report: evalgate-results/report.html" in run.log


def test_init_writes_a_config_that_runs_and_replaces_nothing(project):
    assert project.evalgate("init").code == 0
    assert "is valid" in project.evalgate("validate").log
    with serving(broken=False) as url:
        assert project.run("--url", url).code == 0
    mine = project.config("mine")
    assert (project.evalgate("init").code, mine.read_text()) == (2, "mine")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config", "absent.yml"], "absent.yml: cannot be read"),
        (["--timeout", "soon"], "--timeout is `soon`, but must be a number above 0"),
        (["--shard", "0/4"], "I from 1 to N"),
        (["--name", "../up"], "--name is `../up`"),
        (["--url", "preview.example.com"], "is not a URL"),
        (["--url", ""], "an empty value"),
        (["--agent", "bot:1"], "no Foundry target"),
        (["--repeats", "1001"], "limit of 1,000"),
        (["--resume", "--baseline", "evalgate-results"], "compared with itself"),
        (["--baseline-agent", "a:1", "--baseline-url", "http://127.0.0.1:9"], "Keep one"),
    ],
)
def test_bad_usage_is_named(project, agent, flags, message):
    project.config(suite(agent))
    run = project.run(*flags)
    assert (run.code, agent.requests) == (2, [])
    assert message in run.log


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_a_log_gets_plain_text(project):
    screen, terminal = pty.openpty()
    process = project.start("demo", stdout=terminal, env={"TERM": "xterm", "LANG": "C.UTF-8"})
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader:
        while b"Report:" not in shown:
            shown += reader.read(4096)
    assert process.wait() == 0
    assert "━" in shown.decode()
    assert "\x1b" not in project.evalgate("demo").log


def test_a_plain_run_imports_nothing_heavy(project, agent):
    project.config(suite(agent))
    run = project.process("run", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in run.log.splitlines()}
    assert "httpx2" in imported
    assert not imported & {"azure", "openai", "github", "databricks", "rich", "jsonschema", "openpyxl"}


def test_the_commit_is_read_as_git_reads_it(project, tmp_path):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.run(
            ["git", *identity, *words], cwd=project.folder, check=True, capture_output=True, text=True
        )

    git("init")
    assert head_commit(project.folder) is None
    git("commit", "--allow-empty", "-m", "first")
    commit = git("rev-parse", "HEAD").stdout.strip()
    assert head_commit(project.folder / "deep") == commit
    git("worktree", "add", str(tmp_path / "tree"))
    git("pack-refs", "--all")
    assert head_commit(project.folder) == head_commit(tmp_path / "tree") == commit


def test_a_reader_that_leaves_changes_no_verdict(project):
    process = project.start("demo", stderr=subprocess.PIPE)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)
