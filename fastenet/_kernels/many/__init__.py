"""Compiled loops over many small problems, and their errors."""
