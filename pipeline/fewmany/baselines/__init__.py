"""Comparison methods, one a file."""
