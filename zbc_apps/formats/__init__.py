"""Reading and writing files: JSON and msgpack as people really save them, and what their records mean."""
