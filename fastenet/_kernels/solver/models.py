"""A model is a row: its coefficients, and then these."""

EXTRAS = 6
ALPHA, INTERCEPT, OBJECTIVE, GAP, ITERATIONS, STATUS = range(-EXTRAS, 0)
