"""Verifiers of other casinos' provably fair schemes. Nothing here is consensus code."""
