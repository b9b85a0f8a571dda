"""Settings of a training run, and the options of the commands and the API."""
