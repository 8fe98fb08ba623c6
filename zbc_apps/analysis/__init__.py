"""Questions about many bets: who won, and who did better than chance allows."""
