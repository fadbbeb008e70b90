"""Flags and printing."""
