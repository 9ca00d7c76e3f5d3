from tests.interop.isolated import passes_on_loopback


def test_no_secret_of_a_promptfoo_suite_is_in_any_output():
    passes_on_loopback("tests/interop/real_promptfoo_secrets.py")
