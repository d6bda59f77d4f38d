"""Reads the stores of claude-flow, agentic-flow and agentic-qe."""
