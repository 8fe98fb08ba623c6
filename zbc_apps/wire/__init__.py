"""ZooBC's bytes: accounts, address text, the transaction envelope and the CreateApp body."""
