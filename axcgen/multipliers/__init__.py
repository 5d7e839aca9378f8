"""8x8 multipliers: the generated Baugh-Wooley family, imported netlists, and their figures."""
