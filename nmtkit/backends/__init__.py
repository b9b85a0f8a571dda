"""Where and how the arithmetic runs: devices, worker threads, precision and checkpoints."""
