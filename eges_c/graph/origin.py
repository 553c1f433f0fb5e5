"""Where a corpus came from. A graph and its walks pass on the origin of the log behind them."""

from eges_c.data.corpus import Corpus
from eges_c.data.log_marks import marks_of
from eges_c.data.provenance import Provenance
from eges_c.graph.walks import Walks


def origin_of(corpus: Corpus) -> Provenance:
    """Return what a model that trains on this corpus remembers of it."""
    if isinstance(corpus, Walks):
        return corpus.origin
    return Provenance(absorbed=marks_of(corpus))
