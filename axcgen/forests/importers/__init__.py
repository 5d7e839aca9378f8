"""One module for each tool that makes tree ensembles."""
