"""A config file and its datasets in; a validated suite of cases out."""
