"""Better Embedding and More Shots: its loss, and adaptation to each task."""
