"""Engines: vLLM or llama.cpp, started by fixloop, in place of its own decoder."""
