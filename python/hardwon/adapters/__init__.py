"""Thin layers that fit Hardwon to other libraries. Each is imported by its own name."""
