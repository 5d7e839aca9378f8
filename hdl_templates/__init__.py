"""HDL and scripts that are better written as text."""
