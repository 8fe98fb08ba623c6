"""The HTTP API and the bet explorer. Like any host, they reach the module only through its public surface."""
