"""Area, delay and power in a Liberty cell library."""
