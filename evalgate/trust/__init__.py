"""Whether the checks themselves can be trusted: `calibrate`, `min_kappa` and `audit`."""
