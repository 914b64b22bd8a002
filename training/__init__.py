"""Trains the sound classifier that the package ships."""
