"""What the host action makes of the runner's Python."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.interop.parts import ROOT, installed

# It finds the job's packages as an eval's file does.
ENTRYPOINT = """
    import os, site
    for packages in os.environ["EVALGATE_JOB_PACKAGES"].split(":"):
        site.addsitedir(packages)
    import shop_client
"""


def run_action(project, path):
    shutil.copytree(ROOT / "host", project.folder / "host")
    project.write("requirements/runtime.txt", "")
    project.write("evalgate/__init__.py", "")
    project.write("entrypoint.py", ENTRYPOINT)
    env = {"PATH": str(path), "HOME": str(project.folder), "RUNNER_TEMP": str(project.folder), "PIP_NO_INDEX": "1"}
    command = [installed("act/bin/node"), project.folder / "host/main.mjs"]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_packages_in_the_users_own_site_are_found(project):
    version = "{}.{}".format(*sys.version_info)
    project.write(f".local/lib/python{version}/site-packages/shop_client.py", "print('found')")
    ended = run_action(project, Path(sys.base_prefix, "bin"))
    assert ended.stdout == "found\n", ended.stderr


def test_an_intel_mac_is_refused_by_name(project):
    python = project.write("bin/python3", """#!/bin/sh\necho '[[3, 13], [], ["darwin", "x86_64"]]'""")
    python.chmod(0o755)
    ended = run_action(project, python.parent)
    assert ended.returncode == 3
    assert "Intel Mac" in ended.stdout
