"""Compiled code. It imports nothing from the other layers, returns a status, and never warns."""
