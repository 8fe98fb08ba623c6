"""Making blocks: signing, generated chains, and a one-process node."""
