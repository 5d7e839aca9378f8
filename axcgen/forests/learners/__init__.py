"""Small ensembles trained with their circuit's cost in view."""
