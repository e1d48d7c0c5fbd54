"""Other hosts: Numba, scikit-learn and image builds."""
