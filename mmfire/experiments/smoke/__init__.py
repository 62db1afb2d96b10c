"""The tables of the smoke paper."""
