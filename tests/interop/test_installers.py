import pytest

from tests.interop.isolated import passes_on_loopback


@pytest.mark.parametrize("installer", ["pip", "uv", "poetry", "npm"])
def test_a_real_installer_prepares_the_baseline(installer):
    passes_on_loopback("tests/interop/real_installers.py", "-k", f"[{installer}")
