"""The output folder: appending records to it, and resuming, merging and comparing with it."""
