"""The training kernel."""

from eges_c._simd cimport PAD

ROW_PADDING = PAD
