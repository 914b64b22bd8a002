"""Models: arrays in, arrays out."""
