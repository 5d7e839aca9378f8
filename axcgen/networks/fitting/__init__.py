"""Fits a network to its multipliers on calibration samples, without gradients."""
