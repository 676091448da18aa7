/* Arrays to libtensorflow's tensors and back. */
