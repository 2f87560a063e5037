"""One module per job, each with a list `RACES`."""
