"""Streaming agents, with the interventions and the regime memory that act on them."""
