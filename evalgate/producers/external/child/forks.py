"""Runs each order in a fork of one pytest, so that its plugins, such as DeepEval's, are imported only once.

The fork comes before any conftest or test is imported, so no answer or fixture of one trial reaches the next.
"""

from __future__ import annotations

import gc
import os
import signal
import subprocess
import sys
import threading

from .files import write_event


def fork_for_each_order() -> None:
    """Returns in each fork. This process waits for a line between orders, and ends as its last fork did."""
    if threading.active_count() > 1:  # a fork would lack a plugin's threads, so this process runs the one order
        _detach_input()
        return
    gc.freeze()  # or each fork would copy all the memory while it collects garbage
    while True:
        status = _fork_and_wait()
        if status is None:
            return
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        write_event(exit_code=code)
        if not os.read(0, 1):
            _end_with(code)


def _fork_and_wait() -> int | None:
    """The fork's status, or None in the fork itself."""
    # It leads the fork's process group. Once its input closes, it ends all that the tests left running.
    guard = subprocess.Popen(["/bin/sh", "-c", "read _; kill -s KILL 0"], stdin=subprocess.PIPE, preexec_fn=os.setpgrp)
    assert guard.stdin
    sys.stdout.flush()
    sys.stderr.flush()
    pid = os.fork()
    if pid == 0:
        os.setpgid(0, guard.pid)
        guard.stdin.close()
        guard.returncode = 0  # it is not this process's child, to be waited for
        _detach_input()
        if "numpy.random" in sys.modules:  # unlike Python's own, it would repeat its numbers in each fork
            sys.modules["numpy.random"].seed()
        return None
    _, status = os.waitpid(pid, 0)
    guard.communicate()
    return status


def _detach_input() -> None:
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)


def _end_with(code: int) -> None:
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)
