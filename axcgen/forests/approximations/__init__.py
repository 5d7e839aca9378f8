"""Cheaper forests made from a given one."""
