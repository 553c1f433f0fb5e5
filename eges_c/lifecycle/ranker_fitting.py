"""Fit the ranker's networks on cases that neither the vectors nor the counts have seen.

A first run holds out the newest events, and describes them by a small pilot model of the others. An update
needs no pilot: the served model has not seen the new log. The pilot also sees nothing of some items, which
teaches the network how far to trust what it knows of a cold one.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from eges_c._util.ragged import Ragged
from eges_c.counts.events import TimedLog
from eges_c.counts.trends import Clock
from eges_c.data.catalogue import Catalogue
from eges_c.data.corpus import Corpus, Sequences
from eges_c.data.provenance import Provenance
from eges_c.data.weights import Weights
from eges_c.errors import NothingToLearnError
from eges_c.lifecycle.lessons import NextLessons, user_lesson
from eges_c.ranking.network import Network
from eges_c.ranking.ranker import NEXT, USER, Ranker
from eges_c.ranking.reranker import Lesson
from eges_c.ranking.snapshot import Snapshot
from eges_c.training.smoothing import smooth
from eges_c.training.training_set import TrainingSet
from eges_c.tuning import Reranking, Smoothing


def first_ranker(data: TrainingSet, workers: int, on_disk: bool) -> Ranker | None:
    """Walks have no order in time and repeat their edges, so they give neither trends nor fair cases."""
    corpus, catalogue, learns = data.corpus, data.catalogue, data.settings.ranking == "learned"
    if not isinstance(corpus, Sequences) or not (learns or corpus.times is not None):
        return None
    tuning, log = Reranking(), TimedLog.first(corpus, catalogue.items)
    clock = Clock.of(log, tuning)
    ranker = Ranker.empty(catalogue.items, clock, tuning, learns, on_disk)
    if corpus.weights is not None:
        ranker = replace(ranker, mean_weight=corpus.mean_weight)
    if learns:
        with suppress(NothingToLearnError):
            ranker = _fitted_by_pilot(ranker, log, data, workers, on_disk)
    return ranker.with_log(log, workers)


def later_ranker(old: Snapshot, corpus: Corpus, catalogue: Catalogue, workers: int) -> Ranker | None:
    """Test the served model on a new log, refit on what it got wrong, and then count that log in."""
    ranker = old.ranker
    if ranker is None or not isinstance(corpus, Sequences) or not corpus.n_tokens:
        return ranker
    if ranker.mean_weight:  # so that a day of mere views counts for less than a day of orders
        corpus = corpus.with_mean_weight(ranker.mean_weight)
    clock, seed = ranker.trends.clock, old.weights.settings.seed
    if ranker.partners:
        events = clock.read(corpus, old.items).miniature(ranker.tuning.most_events)
        lessons = NextLessons(
            events, np.ones(len(events), np.bool_), ranker.tuning, np.random.default_rng(seed)
        )
        ranker = _taught(ranker, old, NEXT, lessons.usual(old.warm), workers)
    return ranker.aligned(catalogue.items).with_log(clock.read(corpus, catalogue.items), workers)


def start_from_counts(weights: Weights, ranker: Ranker | None, workers: int) -> None:
    if ranker and (table := ranker.aligned(weights.items).partners):
        smooth(weights, Ragged(table.offsets, table.partners), table.met(), Smoothing(), workers)


def _fitted_by_pilot(ranker: Ranker, log: TimedLog, data: TrainingSet, workers: int, on_disk: bool) -> Ranker:
    tuning, clock, catalogue = ranker.tuning, ranker.trends.clock, data.catalogue
    events = log.miniature(tuning.most_events)
    cut = float(np.quantile(events.times, 1 - tuning.held_share, method="higher"))
    if np.count_nonzero(events.times >= cut) < tuning.least_cases or cut == events.times.min():
        raise NothingToLearnError("the log is too small to hold events out")
    side = catalogue.side.select(catalogue.items.take(np.unique(events.items)))
    rng = np.random.default_rng(data.settings.seed)
    hidden = (rng.random(len(catalogue)) < tuning.hidden_share) & (catalogue.side.held.lengths > 0)
    hidden &= len(events) * tuning.held_share * tuning.hidden_share >= 2 * tuning.least_cases
    seen = events.take((events.times < cut) & ~hidden[events.items])
    past = seen.as_sequences(catalogue.items, log.corpus.users)
    known = Catalogue.of(past, side)
    blank = Ranker.empty(known.items, replace(clock, now=cut), tuning, True, on_disk)
    pilot = _pilot(data, past, known, blank, workers, on_disk)
    events = replace(events, items=pilot.items.rows(catalogue.items)[events.items])
    events, hidden = events.take(events.items >= 0), hidden[catalogue.items.rows(pilot.items)]
    # Other cold items are known only because a later event has them, and would look like sure hits.
    lessons, fair = NextLessons(events, events.times >= cut, tuning, rng), pilot.warm | hidden
    chosen = [*lessons.usual(fair), lessons.after(~pilot.warm, fair), lessons.among(hidden)]
    ranker = _taught(ranker, pilot, NEXT, chosen, workers)
    if log.real or log.by_sessions:
        lesson = user_lesson(events.by_user(), cut, pilot.warm, clock, tuning, rng)
        ranker = _taught(ranker, pilot, USER, [lesson], workers)
    return ranker


def _pilot(
    whole: TrainingSet, past: Sequences, catalogue: Catalogue, blank: Ranker, workers: int, on_disk: bool
) -> Snapshot:
    """Train a model as the real one will be trained, but more briefly."""
    settings = whole.settings
    if whole.corpus.n_tokens > 2 * blank.tuning.most_events:
        settings = replace(settings, epochs=None)  # those of the whole log would be too few for a part
    epochs = max(round(blank.tuning.pilot_epochs * settings.n_epochs(past.n_tokens, len(catalogue))), 1)
    data = TrainingSet(past, catalogue, replace(settings, epochs=epochs))
    data.field_evidence = whole.field_evidence
    trainer = data.start(workers, on_disk=on_disk)
    counted = blank.with_log(TimedLog(past, catalogue.items, True), workers)
    if settings.starts_from_counts(whole.corpus.n_tokens):
        start_from_counts(trainer.weights, counted, workers)
    trainer.run(range(trainer.n_steps))
    pilot = Snapshot.build(trainer.weights, catalogue, Provenance(), counted, (), workers)
    # Its hidden items are no less attractive than others, as those that nobody has clicked would be.
    return pilot.knowing(cold_guess=pilot.cold_guess._replace(discount=1))


def _taught(ranker: Ranker, model: Snapshot, task: str, lessons: list[Lesson], workers: int) -> Ranker:
    """Fit one network on some lessons as `model` describes them."""
    tuning, seed = ranker.tuning, model.weights.settings.seed
    if (
        sum(len(lesson.importance) for lesson in lessons) < tuning.least_cases
        or model.ranker is None
        or model.reranker is None
    ):
        return ranker
    examples = model.reranker.examples(lessons, workers)
    if len(examples.usable) < tuning.least_cases:
        return ranker
    if network := ranker.networks.get(task):
        network = network.fitted(examples, tuning.refit_rate, tuning, seed, workers)
    else:
        network = Network.blank(examples, tuning, seed).fitted(examples, tuning.rate, tuning, seed, workers)
    totals = ranker.fitted_totals or tuple(model.ranker.trends.totals().tolist())
    return replace(ranker, networks=ranker.networks | {task: network}, fitted_totals=totals)
