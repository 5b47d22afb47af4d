"""Trains an adapter by SFT, DPO or GRPO, plans its memory, and exports it."""
