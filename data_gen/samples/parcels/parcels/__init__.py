"""Parcel sizes, postage, tracking and delivery."""
