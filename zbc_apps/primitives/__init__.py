"""Integers, hashes, amounts and the limits on input."""
