from tests.interop.isolated import passes_on_loopback


def test_a_real_workflow_runs_under_act():
    """act dials out to learn its own address."""
    passes_on_loopback("tests/interop/under_act.py")
