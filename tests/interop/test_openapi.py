import subprocess
import sys

from tests.interop.parts import ROOT

# Those that take seconds to wait for a signal make no call that the others do not.
SUITES = ["tests/github", "tests/action", "tests/packaging/test_examples.py", "-k", "not cancelled"]


def test_every_exchange_with_the_fake_github_is_as_github_describes_it():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.interop.openapi", "-p", "no:cacheprovider", *SUITES]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
