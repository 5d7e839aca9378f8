"""Board descriptions, the serial bridge and the host side of its link."""
