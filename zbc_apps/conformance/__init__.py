"""Checking other people's results against these rules: vectors, a peer, a receipt, a node's records."""
