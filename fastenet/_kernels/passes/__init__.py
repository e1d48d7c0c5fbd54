"""Passes over X, and products of its columns, for the routes that do without all of X'X."""
