"""Answers for new images: models, the estimator and their outputs."""
