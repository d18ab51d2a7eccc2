"""The compiled MLP with its SIMD primitives, and the adapter for torch modules."""
