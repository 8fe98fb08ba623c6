"""Questions about a ledger: bets, receipts, pools and quotes."""
