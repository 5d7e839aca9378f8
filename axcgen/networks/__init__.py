"""Int8 networks with an approximate multiplier in each layer."""
