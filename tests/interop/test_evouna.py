from benchmarks.calibrate import calibrated
from tests.interop.parts import shared


def test_calibrate_gives_the_published_agreement(tmp_path):
    found, _ = calibrated(shared("data/evouna_tq.json"), tmp_path)
    assert [found[key] for key in ("rows", "ungraded", "wrongly_passed", "wrongly_failed")] == [9690, 0, 32, 868]
    assert (round(found["agreement"], 3), round(found["kappa"], 3)) == (0.907, 0.707)
