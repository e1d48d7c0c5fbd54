"""Problem set-up: choosing a representation, and spreading kernels over threads."""
