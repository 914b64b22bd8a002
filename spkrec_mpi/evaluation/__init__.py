"""Measuring, fusing and exporting anyone's scores, with no job."""
