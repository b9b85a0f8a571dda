"""From a prepared folder to a model folder. `run.train` is the way in."""
