"""A small real agent and its evals, for `evalgate demo` and for our own workflow."""
