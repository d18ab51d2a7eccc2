"""Environments, and the regimes that modify them."""
