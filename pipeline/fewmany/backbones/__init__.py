"""The networks that turn images into embeddings, and their pretraining."""
