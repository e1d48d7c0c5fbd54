"""Ridge at many alphas, and on wide data."""
