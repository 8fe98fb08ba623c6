"""Every rule, apart from the games' own. Start at `transition.Transition`."""
