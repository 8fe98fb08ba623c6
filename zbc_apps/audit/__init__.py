"""Checking: a ledger's invariants, a receipt, a node's records, and another implementation."""
