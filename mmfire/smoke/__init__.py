"""Smoke on fixed cameras (Liu et al., KSII TIIS 14(8), 2020), and what mmfire adds to it."""
