"""Checking a ledger's invariants, a receipt, and a node's records."""
