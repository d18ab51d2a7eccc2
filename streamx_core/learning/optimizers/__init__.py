"""Optimizers, one per module. Each turns a TD error δ and an eligibility trace z into a weight update Δw."""
