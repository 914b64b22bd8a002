"""What a reader sees of the scores: conditions, tables, plots and the page."""
