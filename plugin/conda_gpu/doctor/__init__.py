"""Find out why an environment does not use the GPU."""
