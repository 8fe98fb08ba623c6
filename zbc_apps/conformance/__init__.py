"""Running the conformance vectors, here or on another implementation."""
