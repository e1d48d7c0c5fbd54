"""Side-by-side timings of fastenet and its peers. Run `python -m benchmarks`."""
