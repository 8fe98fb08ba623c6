"""ZooBC's bytes: accounts, address text, transactions and the CreateApp body."""
