import pytest

from tests.regression.scene import Scene


@pytest.fixture
def scene(project, closing):
    return Scene(project, closing)
