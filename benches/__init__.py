"""Benchmarks. Run each as `python -m benches.NAME`."""
