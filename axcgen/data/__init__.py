"""Labelled rows, their splits and the input word."""
