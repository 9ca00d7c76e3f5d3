"""OpenAI's client is about to drop its evals API, whose types Azure's SDK imports."""

import tomllib
from importlib.metadata import version
from pathlib import Path

import openai
from packaging.requirements import Requirement
from packaging.version import Version


def test_a_cloud_run_needs_no_evals_api_of_the_client(team, monkeypatch):
    monkeypatch.delattr(openai.OpenAI, "evals")
    assert team.write().run().code == 0


def test_an_install_takes_no_client_later_than_the_tested_one():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    [client] = [needed for needed in map(Requirement, project["dependencies"]) if needed.name == "openai"]
    tested = Version(version("openai"))
    assert tested in client.specifier
    assert f"{tested.major}.{tested.minor + 1}" not in client.specifier
