"""Ids, sequences, side information and weights, as checked arrays."""
