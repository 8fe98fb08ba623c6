"""Whole chains: their files, their replay, and making them for a devnet."""
