"""Meta Functional Learning: tuples, functionals and their training."""
