"""Linear classifiers in bulk, with scikit-learn's objectives."""
