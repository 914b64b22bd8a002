"""Refuses hidden leaks, and reports those that the lists ask for or cannot rule out."""

import logging
from collections.abc import Iterator, Sequence

import polars as pl

from spkrec_mpi.data.corpus import Corpus
from spkrec_mpi.data.segments import BACKGROUND
from spkrec_mpi.data.shared_audio import (
    find_background_leaks,
    find_set_leaks,
    find_trial_leaks,
    list_segments,
)
from spkrec_mpi.data.table import LINE, Table
from spkrec_mpi.errors import Faults
from spkrec_mpi.experiment.checks import Checked, dev_set

log = logging.getLogger(__name__)

type Leaks = dict[str, dict[str, str]]  # descriptions, by marked set and kind of leak


def check_leaks(checked: Checked, spans: pl.DataFrame) -> Leaks:
    """Raise UserError for audio that is shared under different ids; return the other leaks."""
    corpus = checked.corpus
    audit = _LeakAudit(corpus, _list_fitted_sets(checked), checked.job.task == "identify")
    audit.find_errors(spans).raise_any()
    leaks: Leaks = {}
    for name, trial_set in corpus.sets.items():
        if not trial_set.has_both_classes:
            continue
        for kind, description in audit.describe_leaks(name):
            leaks.setdefault(name, {})[kind] = description
            log.warning("warning: the figures of %s may be too good: %s", name, description)
    return leaks


def _list_fitted_sets(checked: Checked) -> list[str]:
    """Return the sets that train a fusion, give the thresholds or choose among settings."""
    job = checked.job
    names = {fusion.train for fusion in job.all_fusions().values() if fusion.rule.needs_training}
    names.add(job.report.thresholds)
    if any(len(variants) > 1 for variants in checked.grids.values()):
        names.add(dev_set(checked.corpus))
    return sorted(filter(None, names))


class _LeakAudit:
    def __init__(self, corpus: Corpus, fitted_sets: Sequence[str], is_closed_set: bool) -> None:
        self._corpus = corpus
        self._fitted_sets = fitted_sets
        self._is_closed_set = is_closed_set
        self._model_columns = [] if is_closed_set else ["model"]
        normalised = pl.col("speaker", "session").str.normalize()
        self._labels = corpus.segments.rows.select("segment", normalised)

    def find_errors(self, spans: pl.DataFrame) -> Faults:
        errors = Faults(find_background_leaks(spans, self._corpus.segments))
        for name, trial_set in self._corpus.sets.items():
            errors += find_trial_leaks(
                spans, trial_set.trial_list, trial_set.enrolment, self._model_columns
            )
            for fitted_name in self._list_other_fitted_sets(name):
                fitted_lists = self._get_lists(fitted_name)
                errors += find_set_leaks(spans, self._get_lists(name), fitted_lists, fitted_name)
        return errors

    def describe_leaks(self, name: str) -> Iterator[tuple[str, str]]:
        """Yield the kind and a description of each leak that may affect the set `name`."""
        yield from self._describe_trial_leaks(name)
        yield from self._describe_set_leaks(name)

    def _describe_trial_leaks(self, name: str) -> Iterator[tuple[str, str]]:
        trial_set = self._corpus.sets[name]
        trials = trial_set.trial_list
        keys = [*self._model_columns, "segment"]
        self_trials = trials.rows.join(trial_set.enrolment, on=keys, how="semi")
        if len(self_trials):
            count = _format_count(trials, self_trials, "trials")
            yield "own_enrolment", f"{count} test a model on its own enrolment"

        sessions = self._labels.select("segment", "session")
        enrolled = trial_set.enrolment.join(sessions, on="segment")
        targets = trials.rows.filter("target").join(sessions, on="segment")
        same_session = targets.join(enrolled, on=["model", "session"], how="semi")
        if len(same_session):
            count = _format_count(trials, same_session, "target trials")
            yield "same_session", f"{count} take enrolment and test from one session"

        has_no_session = pl.col("session").is_null()
        models = enrolled.filter(has_no_session)["model"].implode()
        unknown_session = targets.filter(has_no_session | pl.col("model").is_in(models))
        if len(unknown_session):
            count = _format_count(trials, unknown_session, "target trials")
            consequence = "so enrolment and test may come from one recording"
            yield "unknown_session", f"{count} lack a session in segments.tsv, {consequence}"

    def _describe_set_leaks(self, name: str) -> Iterator[tuple[str, str]]:
        segments = self._get_labels([name])
        fitted_names = self._list_other_fitted_sets(name)
        compared_sets = [] if self._is_closed_set else fitted_names
        if fitted_names:
            fitted = self._get_labels(fitted_names)
            source = f"{' or '.join(fitted_names)}, on which something is fitted"
            shared = segments.join(fitted, on="segment", how="semi")["segment"]
            if len(shared):
                example = _format_example(shared)
                yield "shared_segments", f"{name} shares tests or enrolment with {source} {example}"
            speakers = segments.join(fitted, on="speaker", how="semi")["speaker"].unique()
            if compared_sets and len(speakers):
                example = _format_example(speakers)
                yield "shared_speakers", f"{name} shares speakers with {source} {example}"

        has_background = self._corpus.segments.rows.select(BACKGROUND.any()).item()
        if has_background or compared_sets:
            compared = self._get_labels([name, *compared_sets])
            unknown = compared.filter(pl.col("speaker").is_null())["segment"]
            if len(unknown):
                cause = f"segments lack a speaker in segments.tsv {_format_example(unknown)}"
                yield "unknown_speaker", f"{cause}, so a tested speaker may have been trained on"

    def _list_other_fitted_sets(self, name: str) -> list[str]:
        return [fitted_name for fitted_name in self._fitted_sets if fitted_name != name]

    def _get_lists(self, name: str) -> list[Table]:
        """Return the set's own lists. All sets of an identification have the same enrolment."""
        trial_set = self._corpus.sets[name]
        if self._is_closed_set:
            return [trial_set.trial_list]
        return [trial_set.enrolment_list, trial_set.trial_list]

    def _get_labels(self, names: Sequence[str]) -> pl.DataFrame:
        lists = [table for name in names for table in self._get_lists(name)]
        return self._labels.join(list_segments(lists), on="segment", how="semi")


def _format_count(table: Table, rows: pl.DataFrame, noun: str) -> str:
    """The path is relative to the corpus, so that results do not depend on where that is."""
    path = table.path.relative_to(table.path.parents[1])
    return f"{len(rows):,} {noun} (the first at {path}:{rows[LINE].min()!s})"


def _format_example(ids: pl.Series) -> str:
    return f"({len(ids):,} in all, such as {ids.min()!r})"
