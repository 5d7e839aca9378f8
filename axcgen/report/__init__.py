"""A run's front as a table, a spreadsheet, plots and an HTML page, and several fronts compared."""
