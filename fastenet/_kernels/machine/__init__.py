"""Registers, loads, tiles and shared counters. Nothing here knows of regression."""
