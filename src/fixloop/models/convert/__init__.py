"""Converts weights: rounds them to NF4, merges an adapter into them, and writes GGUF."""
