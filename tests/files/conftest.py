import pytest

from tests.files.samples import DARK, LIGHT, shade_of


@pytest.fixture(autouse=True)
def two_images(project, agent):
    """`a.png` is dark and `b.png` light, and the agent says which it sees."""
    project.write("a.png", DARK)
    project.write("b.png", LIGHT)
    agent.reply = shade_of
