"""GitHub: the event, the comment, the status, artifacts, previews and stored baselines."""
