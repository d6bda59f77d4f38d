"""The pieces of `benches.operations`: its inputs, operations, clocks and tables."""
