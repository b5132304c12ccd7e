"""The coordinator's half of the private step. All that it knows of the rows is noisy totals."""
