"""The steps that `pipeline.py` takes, and the one place where each seam gets its implementations."""
