"""A finished run as a tool: enrol speakers, and verify or identify new audio."""

from spkrec_mpi.errors import UserError
from spkrec_mpi.trained.recogniser import Recogniser, Verdict

__all__ = ["Recogniser", "UserError", "Verdict"]
