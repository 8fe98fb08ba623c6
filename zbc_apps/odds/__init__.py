"""Prices: exact odds from the tables that settle bets, and simulated risk to the pool."""
