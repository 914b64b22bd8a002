"""From a job file to tasks, and from their results to a run."""
