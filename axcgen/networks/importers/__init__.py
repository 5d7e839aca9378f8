"""Each module reads one model format into a network."""
