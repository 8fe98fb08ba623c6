"""Writes vectors/. Each case states its intent, which is checked before its results are recorded."""
