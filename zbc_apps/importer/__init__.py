"""A ZooBC node's own tables, as a chain file."""
