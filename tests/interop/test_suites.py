import pytest

from tests.interop.isolated import passes_on_loopback


@pytest.mark.parametrize("tool", ["promptfoo", "vitest", "deepeval", "adk", "xdist"])
def test_a_real_tool_runs_a_suite(tool):
    passes_on_loopback("tests/interop/real_suites.py", "-k", tool)


def test_a_real_tools_failures_can_be_read():
    passes_on_loopback("tests/interop/real_reports.py")
