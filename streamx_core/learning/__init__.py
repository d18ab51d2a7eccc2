"""The components of streaming learning: normalizers, policies, targets and optimizers."""
