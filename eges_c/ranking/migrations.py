"""Bring the JSON of an older model file up to today's format. The values here never change."""

from typing import Any

from eges_c._util.arrays import round_up
from eges_c._util.storage import Arrays

# Format 1 stored no constants: these are the ones that every such model was made with.
_SCORING_1 = {
    "temperature": 10.0, "cold_trust": 0.7, "proposers": 5, "proposer_decay": 0.4, "proposer_share": 0.8,
    "taste_items": 20, "taste_decay": 0.8, "taste_share": 0.35, "evidence_from_size": 16,
    "least_evidence": 0.6, "most_evidence": 1.0, "half_evidence_events": 20, "cold_evidence_on_walks": -0.7,
    "traffic_kept": 0.9, "warm_pseudo_events": 2, "ridge": 9, "solver_steps": 12, "cold_spread": 2,
    "cold_discount": 20, "rare_traffic": 0.75, "least_lift_events": 10,
    "bestsellers": 50, "ranked_lift": 1.15, "most_lists": 0.08, "slot_lottery": 0.5,
}  # fmt: skip
_LEARNING_1 = {
    "cosine_start": 10, "first_accumulator": 0.001, "bias": -2, "bias_per_log_negative": -1.3,
    "own_dropout": 0.1, "value_dropout": 0.3, "logit_rate": 0.1, "cosine_tile": 36,
    "cosine_pool_per_negative": 0.64, "safe_load": 2.0, "top_item_repeats": 4, "most_pairs": 20,
    "dot_tile": 18, "dot_pool_per_draw": 0.6, "dot_pool_offset": -10, "cbow_tile": 12,
    "cbow_pool_per_negative": 3, "cbow_small_vocabulary": 2000, "least_pool": 8, "most_pool": 32,
    "sampled_chunks": 64, "sampled_chunk_tokens": 1024, "noise_gain": 0.0003, "half_weight_gain": 0.02,
    "least_field_weight": 0.01, "busy_writes": 0.01, "missed_writes": 32, "walk_values": 1e9,
    "walk_tile": 36, "most_dropout": 0.7, "cbow_start": 1, "logit_period": 1,
}  # fmt: skip


def migrate(version: int, meta: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    return _from_format_1(meta, arrays) if version == 1 else meta


def _from_format_1(meta: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    settings = meta["settings"] | {
        "cbow": None,
        "ranking": "vectors",
        "scoring": _SCORING_1,
        "learning": _LEARNING_1,
    }
    width = round_up(settings["vector_size"], 8)
    return {
        "settings": settings,
        "layout": {
            "width": width,
            "accumulator": width,
            "logits": width + 1,
            "stride": arrays["table"].shape[1],
        },
        "losses": meta["losses"],
        "cold_guess": None,
        "sections": {name: meta[name] for name in ("inventory", "trained") if name in meta},
    }
