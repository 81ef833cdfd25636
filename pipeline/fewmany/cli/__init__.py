"""The `fewmany` command."""
