"""The whole tutorial, from a wheel that is built in a fresh clone, on the oldest and the newest Python."""

import os

import pytest

from tests.interop.distribution import built_wheel, call, clone_of_checkout
from tests.interop.parts import installed
from tests.packaging.tutorial import blocks, follow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call("git", "clone", clone_of_checkout(folder / "origin"), folder / "clone")
    return built_wheel(folder / "clone", folder / "dist")


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_a_new_user_can_follow_the_tutorial(version, wheel, tmp_path):
    # pip needs the machine's own settings to find its index.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    path = os.pathsep.join([str(installed(f"pythons/{version}/bin")), os.defpath])
    env |= {"PATH": path, "EVALGATE_SOURCE": str(wheel), "PIP_COMPILE": "false"}

    follow(list(blocks()), tmp_path, env)

    assert (tmp_path / f"shop/.venv/lib/python{version}/site-packages/evalgate").is_dir()
