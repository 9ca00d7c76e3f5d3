import subprocess
import sys

from tests.interop.parts import ROOT

# act dials out to learn its own address, so it runs where there is only loopback. 0x8914 sets an interface's flags.
WITH_LOOPBACK = """import fcntl, socket, struct, sys, pytest
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "tests/interop/under_act.py"]))"""


def test_a_real_workflow_runs_under_act():
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-c", WITH_LOOPBACK]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-12000:]
