"""Score normalisation, calibration, fusion and metrics."""
