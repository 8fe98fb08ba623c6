"""The pool ledger: its records, their keys, and the store that holds them."""
