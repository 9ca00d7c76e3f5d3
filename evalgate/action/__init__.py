"""The GitHub Action: the front that reads the runner's environment."""
