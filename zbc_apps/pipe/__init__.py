"""The module's operations as JSON requests and replies, for a host in any language. See `docs/pipe.md`."""
