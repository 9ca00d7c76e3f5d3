import pytest

from tests.fakes.github import GitHub
from tests.fakes.runner import Runner
from tests.github.suites import SUITE


@pytest.fixture
def github(closing):
    return closing(GitHub())


@pytest.fixture
def runner(github, project):
    project.config(SUITE)
    return Runner(github, project.folder)
