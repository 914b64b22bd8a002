"""Recognition systems, a file each, behind the protocol in `protocol.py`."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Union

from pydantic import Field

from spkrec_mpi.systems.protocol import SystemSettings

SYSTEMS = [
    "gmm_ubm:GmmUbm",
    "vector_machines:VectorSvm",
    "vector_machines:VectorSklr",
    "products:Cosine",
    "products:PldaSystem",
    "gmm:SpeakerGmm",
    "frames:FrameMachines",
]

if TYPE_CHECKING:
    type AnySystem = SystemSettings
else:
    _classes = (resolve_name(f"{__name__}.{one}") for one in SYSTEMS)
    AnySystem = Annotated[Union[*_classes], Field(discriminator="kind")]
