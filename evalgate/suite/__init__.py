"""Config files, Python evals and datasets in; a validated suite of cases out."""
