"""What every other package stands on: the stored records, errors, limits, redaction and the log."""
