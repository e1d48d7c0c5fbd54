"""Rounding a dense X to 16-bit codes, their products, and what they prove."""
