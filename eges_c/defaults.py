"""Defaults that Python and the command line share. Nothing is imported here, so help appears at once.

Those of training are the fields of `Settings`.
"""

TOPN, BY = 10, "next"
EXPORT_TOPN, EXPORT_BY, EXPORT_METHOD, EXPORT_RECALL = 50, "recommend", "auto", 0.95
EXPORT_FORMULAS = "refuse"
MOST_EVALUATED_TOPN = 10_000  # every case holds a list of this length for every method
CHECKPOINT_SECONDS = 600
NUM_WALKS, WALK_LENGTH, WALK_BIAS = 20, 10, 1
GAP, ENCODING, SEPARATOR, BINS = "auto", "utf-8", "|", 10
TASK, SPLIT, TEST_SHARE = "next", "auto", 0.1
RAY_TIMEOUT = 30
