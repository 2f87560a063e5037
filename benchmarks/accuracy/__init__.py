"""Simulations and large runs, each started as `python -m benchmarks.accuracy.NAME`."""
