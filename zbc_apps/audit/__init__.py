"""Checking a ledger against its own history."""
