"""Detects the labels of a new speaker that choose their partition and cohort."""

from collections.abc import Mapping, Sequence

import numpy as np

from spkrec_mpi.data.labels import as_label
from spkrec_mpi.errors import UserError
from spkrec_mpi.features.frontend import AudioFrontEnd
from spkrec_mpi.features.pitch import estimate_median_pitch
from spkrec_mpi.models.gmm import Gmm
from spkrec_mpi.trained.description import Description, Detector
from spkrec_mpi.trained.recordings import Recording

MIN_FEMALE_PITCH = 160  # Hz


def complete_labels(
    description: Description, user_labels: Mapping[str, str], recordings: Sequence[Recording]
) -> dict[str, str]:
    """Return the user's labels, and a detected one for each other column that affects scores."""
    detectors = description.detectors
    labels = {column.lower(): as_label(column, label) for column, label in user_labels.items()}
    unknown_columns = sorted(labels.keys() - detectors.keys())
    if unknown_columns:
        raise UserError(f"the system does not go by {', '.join(unknown_columns)}; leave that out")
    for column in sorted(detectors.keys() - labels.keys()):
        detector = detectors[column]
        front_end = detector.analyses[0].front_end
        is_gender = column == "gender" and detector.mixtures.keys() <= {"f", "m"}
        if len(detector.mixtures) > 1:
            labels[column] = _detect_by_likelihood(detector, recordings)
        elif is_gender and isinstance(front_end, AudioFrontEnd):
            labels[column] = _detect_gender_by_pitch(front_end, recordings)
        elif _affects_scores(description, column):
            option = "--gender" if column == "gender" else f"--label {column}=VALUE"
            raise UserError(
                f"cannot detect the {column}: the background has too few sessions of some of "
                f"its values; state it with {option}"
            )
    return labels


def _detect_by_likelihood(detector: Detector, recordings: Sequence[Recording]) -> str:
    frames = [recording.frames(detector.analyses) for recording in recordings]
    mixtures = {label: Gmm(**shard.read()) for label, shard in detector.mixtures.items()}
    return max(mixtures, key=lambda label: mixtures[label].pooled(frames).log_likelihood)


def _detect_gender_by_pitch(front_end: AudioFrontEnd, recordings: Sequence[Recording]) -> str:
    """Needs no training data, of which a mixture of a few speakers has too little."""
    samples = np.concatenate([recording.select_samples(front_end) for recording in recordings])
    return "f" if estimate_median_pitch(samples, front_end.rate) >= MIN_FEMALE_PITCH else "m"


def _affects_scores(description: Description, column: str) -> bool:
    """Return whether labels of the column lead to different partitions or cohorts."""
    for system in description.systems.values():
        if system.split_by == column and len(system.partitions) > 1:
            return True
        for partition in system.partitions.values():
            cohorts = list(partition.cohorts.values())
            if system.cohort_by == column and any(cohort != cohorts[0] for cohort in cohorts):
                return True
    return False
