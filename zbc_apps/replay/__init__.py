"""Applying a whole chain in bulk."""
