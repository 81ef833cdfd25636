"""Where and how heavy work runs: devices, workers, the training loop and its weights."""
