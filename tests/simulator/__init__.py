"""A seeded simulation of several real nodes under crashes, failed writes and damaged files. `make simulate` runs it.

`world` makes the chain and knows its right results. `faults` and `damage` do the harm. `nodes` has one node for each
kind of host, and `run` drives them and checks them.
"""
