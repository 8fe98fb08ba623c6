"""The `zbc-apps` command. Each module parses, calls and prints; each is loaded only when it is run."""
