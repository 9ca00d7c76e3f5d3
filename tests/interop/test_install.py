"""evalgate as a user installs it: outside the checkout, with the dependencies that pip picks."""

import shutil
import subprocess
import sys

import pytest

from evalgate.demo.agent import serving
from evalgate.version import __version__
from tests.interop.distribution import built_wheel, call, clone_of_checkout
from tests.project import BASE_ENVIRONMENT


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """One for both ways to install, so that the dependencies are fetched once."""
    folder = tmp_path_factory.mktemp("venv")
    call(sys.executable, "-m", "venv", folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git URL"])
def program(request, venv, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    source = clone_of_checkout(folder / "source")
    wanted = built_wheel(source, folder / "dist") if request.param == "wheel" else f"git+{source.as_uri()}"
    assert not (venv / "bin/evalgate").exists()
    call(venv / "bin/pip", "install", "--no-compile", wanted)
    shutil.rmtree(folder)
    yield venv / "bin/evalgate"
    call(venv / "bin/pip", "uninstall", "--yes", "evalgate-action")


@pytest.fixture
def evalgate(program, project):
    def run(*arguments):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return project.finish(
            subprocess.Popen([program, *arguments], cwd=project.folder, env=BASE_ENVIRONMENT, **output)
        )

    return run


def test_the_demo_is_green_and_its_broken_agent_red(evalgate):
    assert evalgate("--version").log == f"evalgate {__version__}\n"

    green = evalgate("demo")
    assert (green.code, green.results["verdict"]) == (0, "passed"), green.log

    red = evalgate("demo", "--broken")
    assert (red.code, red.dispositions["refund"]) == (1, "behavior_failure"), red.log
    assert "Please write to our support team" in red.file("report.html")


def test_what_init_writes_is_valid_and_runs(evalgate, project):
    assert evalgate("init").code == 0
    assert "org/evalgate@v1" in (project.folder / ".github/workflows/evals.yml").read_text()

    checked = evalgate("validate")
    assert checked.code == 0, checked.log

    with serving(broken=False) as url:
        run = evalgate("run", "--url", url)
    assert run.dispositions == {"replace-me": "passed"}, run.log
    assert run.code == 0
