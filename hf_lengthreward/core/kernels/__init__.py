"""Matrix products and other kernels for a CPU: ours in `c/`, or else torch's."""
