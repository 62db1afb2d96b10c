"""Metrics, and the plots and pictures that go with them."""
