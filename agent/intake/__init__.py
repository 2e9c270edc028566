"""Readings become checked records."""
