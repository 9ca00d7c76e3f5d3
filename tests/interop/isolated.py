"""Runs a file of tests where loopback is the only network, for tools that dial out by themselves."""

import subprocess
import sys

from tests.interop.parts import ROOT

# 0x8914 sets an interface's flags.
WITH_LOOPBACK = """import fcntl, socket, struct, sys, pytest
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]))"""


def passes_on_loopback(*arguments):
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-c", WITH_LOOPBACK, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-12000:]
