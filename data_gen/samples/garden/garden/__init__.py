"""Beds, seeds, watering and weather."""
