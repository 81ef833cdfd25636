"""Speed, memory and safety, each measured beside its peer. See docs/performance.md."""
