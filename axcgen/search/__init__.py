"""The search for a Pareto front, for any family of designs."""
