"""Reading the user's matrices: into blocks, moments and predictions."""
