"""This package measured against the stock agent and against a bare SDK loop. See docs/benchmarks.md."""
