"""Offline training: a recipe, weather and observations in; a bundle and a report out."""
