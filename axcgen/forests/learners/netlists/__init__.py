"""A learned forest as a netlist of LUTs, which annealing shrinks with the data in view."""
