"""Evidence in, verdict out. Pure, and the only place that decides."""
