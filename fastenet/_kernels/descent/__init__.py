"""Fixed-step subgradient descent."""
