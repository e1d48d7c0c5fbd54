"""What all routes share: the cost model, samples of rows, and what is known of the columns."""
