"""The `moments`, `columns` and `strip` routes, and the QR retry."""
