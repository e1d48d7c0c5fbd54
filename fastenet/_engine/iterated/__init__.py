"""The `iterated` route: solving by products with X'X."""
