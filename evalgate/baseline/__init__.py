"""What a run is compared with: a stored run, a live deployment, or the files of another commit."""
