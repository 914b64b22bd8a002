"""From samples to feature frames."""

from typing import Annotated

from pydantic import Field

from spkrec_mpi.features.frontend import Embeddings, Ready
from spkrec_mpi.features.mfcc import Mfcc
from spkrec_mpi.features.prediction import Lpcc, Plp

type AnyFrontEnd = Annotated[Mfcc | Lpcc | Plp | Ready | Embeddings, Field(discriminator="kind")]
