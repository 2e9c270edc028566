"""Leafcast and WeeWX side by side."""
