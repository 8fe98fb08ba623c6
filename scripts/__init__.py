"""Maintainers' scripts; the Makefile runs them."""
