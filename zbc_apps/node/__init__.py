"""A node of our own: the devnet, the HTTP API and the explorer."""
