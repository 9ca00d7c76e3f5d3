from tests.interop.isolated import passes_on_loopback


def test_the_real_promptfoo_runs_suites():
    passes_on_loopback("tests/interop/real_promptfoo.py")
