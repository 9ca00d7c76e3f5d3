"""A case and a transcript in, the results of its checks out."""
