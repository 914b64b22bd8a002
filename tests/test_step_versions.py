"""Pins what each step gives on the small job to the step's version.

If a figure moves, stores hold stale results: raise the version of the first step that moved, and
only then put the new names and figures here.
"""

import json
from collections import defaultdict
from functools import partial

import numpy as np
import pytest
import soundfile

from spkrec_mpi.data.synthetic import write_corpus
from spkrec_mpi.parallel import scheduler
from spkrec_mpi.parallel.plan import STEP_IDS
from tests.running import IDENTIFY, read_list, run

PINNED = {
    "audio_files 3": 2.992,
    "hash_tracks 1": 0,
    "hash_vectors 1": 0,
    "features 2": 1.68177,
    "ubm_start 2": 0.369698,
    "ubm_statistics 1": 1694.55,
    "ubm_update 1": 0.367743,
    "views 1, vectors 1": 0.243722,
    "frame_pool 1": 0.532758,
    "vector_block 1": 0.0277978,
    "gram_rows 1": 0.112943,
    "gram_matrix 1": 0.112943,
    "views 1, best_gaussians 1": 5.61351,
    "models 1, adapted_models 1": 0.607308,
    "views 1, mean_kernel_values 1": 0.171687,
    "models 1, frame_models 2": 0.631008,
    "models 1, vector_models 2": 1.87212,
    "all_scores 1, likelihood_ratios 1": 0.486387,
    "all_scores 1, mean_outputs 1": 0.185035,
    "trial_scores 1, linear_scores 1": 4.10347,
    "all_scores 1, linear_scores 1": 2.488,
    "trial_scores 1, likelihood_ratios 1": 0.501494,
    "trial_scores 1, mean_outputs 1": 0.184465,
    "normalised 2": 1.28995,
    "gathered 1": 2.19844,
    "log_durations 1": 1.4178,
    "metrics 2": 0.604498,
    "frame_shape 1": 0,
    "plot 3": 0,
    "pair_machines 5": 0.25618,
    "models 1, speaker_gmms 1": 0.427932,
    "views 1, no_view 1": 0,
    "pair_table 1": 2.93991,
    "closed_set_scores 1, coupled_scores 1": 1.80044,
    "trial_scores 1, mean_log_likelihoods 1": 57.2476,
    "n_best_scores 1": 0.808259,
    "identification_metrics 1": 0.336172,
    "confusion_plot 2": 0,
    "channel_model 1": 0.369894,
    "mapped_features 1": 0.790142,
    "side_by_side 1": 0.789395,
    "nuisance 1": 0.054069,
    "cohort_table 1": 1.04754,
    "trial_facts 1": 0,
    "collected 1": 1.01152,
    "speaker_errors 1": 0.166667,
    "by_condition 2": 0.983395,
    "stored_summaries 1": 9.29712,
    "drawn_loadings 1": 0.0467926,
    "factor_sums 1": 156.503,
    "updated_loadings 1": 47.82,
    "embedding_table 1": 0.784895,
    "embedded 1": 0.823816,
    "transform 1": 0.164611,
    "plda 1": 0.527085,
    "views 1, terms_of_tests 1": 0.996036,
    "models 1, terms_of_models 1": 0.214631,
    "cohort_terms 1": 0.361971,
    "trial_scores 1, term_products 1": 0.789993,
    "all_scores 1, term_products 1": 1.51642,
    "tests 1": 0.390529,
    "scores 1": 1.85412,
    "write_corpus 3": 0.0183602,
}
# These follow SKLR's scores, which differ in the fourth digit between AVX2 and AVX-512.
PINNED_AFTER_SKLR = {"fusion 4": 0.835324, "fused 2": 0.752635, "nontarget_tail 1": 1.99572}


def label(call):
    steps = [call, *(part for part in call.args if isinstance(part, partial))]
    return ", ".join("{} {}".format(*STEP_IDS[one.func]) for one in steps)


def test_outputs_are_those_of_their_versions(small_job, tmp_path, monkeypatch):
    sizes, perform = defaultdict(list), scheduler._perform

    def watch(call, shard):
        addend, seconds = perform(call, shard)
        arrays = shard.read() if shard else addend
        sizes[label(call)] += [
            np.nanmean(abs(one)) for one in arrays.values() if one.dtype.kind == "f" and one.size
        ]
        return addend, seconds

    monkeypatch.setattr(scheduler, "_perform", watch)
    run(small_job, tmp_path, "systems.frames={kind='frame-svm', impostor_frames=400, frames=200}")
    run(small_job, tmp_path, *IDENTIFY)
    ends = "features={lpcc.normalise='warping', plp.normalise='sliding'}", "mapping.by=gender"
    system = "systems={svm={join='vectors', nap.rank=3, norm='zt'}}"
    run(small_job, tmp_path, *ends, system, "report.page=true", "fusion.measures=['duration']")
    segments = read_list(small_job.parent / "corpus/segments.tsv")["segment"].to_list()
    np.savez(
        tmp_path / "e.npz", ids=segments, vectors=np.random.default_rng(0).normal(size=(96, 9))
    )
    ends = f"features={{lpcc.pitch=true, net={{kind='embeddings', file='{tmp_path}/e.npz'}}}}"
    systems = "systems={plda={ivector.rank=5, norm='as'}, gmm-ubm.lfa.rank=2, "
    systems += "cosine={variances=1, wccn=0.5}}"
    run(small_job, tmp_path, ends, systems, "cohort.top=5")
    voice, _ = soundfile.read(
        small_job.parent / "corpus/audio/synthetic001/day1/synthetic001-1-1.wav"
    )
    sizes[label(partial(write_corpus))] = [abs(voice).mean()]
    # A geometric mean, so that a small array counts as much as a large one.
    found = {name: float(np.exp(np.log1p(some or [0]).mean()) - 1) for name, some in sizes.items()}
    expected = {name: pytest.approx(value, rel=1e-4) for name, value in PINNED.items()}
    expected |= {name: pytest.approx(value, rel=3e-4) for name, value in PINNED_AFTER_SKLR.items()}
    assert found == expected, json.dumps(found, indent=4)

    steps = {STEP_IDS[one].name for one in STEP_IDS if one.__module__.startswith("spkrec_mpi")}
    assert steps - {"decoder"} == {
        part.split()[0] for name in expected for part in name.split(", ")
    }
