"""The values that the rules speak of: parameters, the genesis, blocks and events."""
