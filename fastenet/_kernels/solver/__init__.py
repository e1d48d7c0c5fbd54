"""The exact solver: one algorithm, over any design."""
