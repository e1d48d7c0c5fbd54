"""The `rounded` route: one fit on 16-bit codes, proved on X itself."""
