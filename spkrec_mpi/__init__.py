"""Speaker-recognition evaluation from audio to a DET plot, over MPI."""
