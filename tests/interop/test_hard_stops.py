"""Kills and a full disk, on whole processes."""

import json
import random
import subprocess
import sys
import threading
import time
from collections import Counter

from tests.suites import numbered, suite

CASES, CONCURRENCY, KILLS = 1200, 4, 20


def finished(project):
    path = project.folder / "evalgate-results/attempts.jsonl"
    return path.read_text().split("\n")[:-1] if path.exists() else []


def test_twenty_kills_lose_no_finished_try_and_repeat_only_what_was_in_flight(project, agent):
    dice, called = random.Random(6), threading.Event()
    agent.reply = lambda text: (called.set(), time.sleep(0.02), text)[-1]
    project.config(suite(agent, numbered(project, CASES), concurrency=CONCURRENCY))
    kept = []
    for kill in range(KILLS):
        done, calls_before = {json.loads(line)["turns"][0]["message"] for line in kept}, len(agent.posts)
        called.clear()
        process = project.start("run", "--resume")
        if kill % 4:  # the others fall while it starts, loads and reopens its records
            assert called.wait(60)
        time.sleep(dice.uniform(0, 0.2 if kill % 4 else 0.8))
        process.kill()
        assert project.finish(process).code == -9
        assert finished(project)[: len(kept)] == kept
        assert done.isdisjoint(agent.messages[calls_before:])
        kept = finished(project)

    run = project.process("run", "--resume")
    assert (run.code, len(run.attempts)) == (0, CASES)
    assert Counter(agent.messages).total() <= CASES + KILLS * CONCURRENCY


def test_a_full_disk_is_a_clear_error_and_what_was_stored_is_resumed(project, agent):
    project.config(suite(agent, numbered(project, 300)))
    script = f"""
        mkdir small && mount -t tmpfs -o size=128k tmpfs small
        {sys.executable} -m evalgate run --out small; echo "exit $?"
        cp -r small evalgate-results
    """
    shell = ["unshare", "--map-root-user", "--mount", "bash", "-c", script]
    log = subprocess.run(shell, cwd=project.folder, capture_output=True, text=True, check=True)
    assert "cannot be written: No space left on device" in log.stdout
    assert (log.stdout.splitlines()[-1], log.stderr) == ("exit 3", "")
    assert 0 < len(finished(project)) < 300
    assert project.process("run", "--resume").code == 0
    assert len(agent.posts) <= 308
