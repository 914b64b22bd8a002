"""Audio, lists and score files."""
