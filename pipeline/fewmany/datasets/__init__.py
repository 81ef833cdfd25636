"""Sources of labelled images, their class splits, and image decoding."""
