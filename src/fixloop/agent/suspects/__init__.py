"""Fault localisation: the functions that a failing reproducer points to, from visible evidence."""
