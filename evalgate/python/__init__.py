"""Evals in Python: what their authors call, and how their files are loaded and run."""
