"""The one validator: from what users hold to what kernels take."""
