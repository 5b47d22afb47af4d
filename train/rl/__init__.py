"""Preference and reinforcement training, with TRL's trainers and losses."""
