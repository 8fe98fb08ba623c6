"""What a node embeds: the module, and a block in progress."""
