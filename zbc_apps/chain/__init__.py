"""Files: chains, people's tables and a node's tables; and replaying or verifying what they hold."""
