from pathlib import Path

import pytest


def test_passes():
    assert "right".startswith("r")


def test_fails():
    assert Path("reply").read_text() != "down"
    assert Path("reply").read_text() == "right"


def test_raises():
    raise ConnectionError("the model is down")


@pytest.mark.skip(reason="later")
def test_skips():
    pass


@pytest.mark.flaky(reruns=2)
def test_flaky(request):
    assert request.node.execution_count > 1


@pytest.mark.flaky(reruns=2)
def test_fails_thrice():
    pytest.fail("wrong")
