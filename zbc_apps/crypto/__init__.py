"""Signature schemes, and the VRF behind the block seed."""
