"""Measure a model on held-out events, beside baselines that only count. See docs/evaluation.md."""

from eges_c.evaluation.result import Evaluation

__all__ = ["Evaluation"]
