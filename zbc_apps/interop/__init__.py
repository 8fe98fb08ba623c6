"""Other languages: the pipe protocol, and the conformance vectors."""
