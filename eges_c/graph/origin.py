"""Where a corpus came from. A graph and its walks pass on the origin of the log behind them."""

from dataclasses import replace

from eges_c.data.corpus import Corpus, Sequences
from eges_c.data.log_marks import marks_of
from eges_c.data.provenance import Lineage, Provenance, Reading
from eges_c.data.sentences import SequenceFile
from eges_c.data.side_info import SideInfo
from eges_c.graph.walks import Walks
from eges_c.tables.sessions import Sessions


def origin_of(corpus: Corpus, side: SideInfo | None = None) -> Provenance:
    """Return what a model that trains on these inputs remembers of them."""
    table = None
    if side is not None and side.raw is not None:
        table = Reading("items", side.raw.options, side.raw.queried)
    if isinstance(corpus, Walks):
        return replace(corpus.origin, table=table)
    log = Reading("sequences") if isinstance(corpus, SequenceFile) else None
    if isinstance(corpus, Sessions):
        log = Reading("log", corpus.options, corpus.queried, corpus.given)
    return Provenance(log, table, absorbed=marks_of(corpus), lineage=_lineage(corpus))


def _lineage(corpus: Corpus) -> Lineage:
    source = corpus.source_name if isinstance(corpus, Sessions | SequenceFile) else None
    if isinstance(corpus, Sequences) and corpus.times is not None and corpus.n_tokens:
        return Lineage(source, int(corpus.times.min()), int(corpus.times.max()))
    return Lineage(source)
