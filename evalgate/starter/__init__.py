"""The files that `evalgate init` writes."""
