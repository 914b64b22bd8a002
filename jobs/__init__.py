"""The shipped job files, installed as `spkrec_mpi.jobs`."""
