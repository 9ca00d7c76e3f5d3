"""Where results go besides the output folder: GitHub and MLflow."""
