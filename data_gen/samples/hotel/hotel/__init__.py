"""Rooms, bookings, billing and housekeeping."""
