"""Tasks, statistics, figures and the report."""
