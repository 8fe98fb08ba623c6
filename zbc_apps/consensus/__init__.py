"""Every rule, apart from the games' own. Start at `transition.apply_block`."""
