"""Loops in Cython: arrays in, arrays out. They trust what they are given, so callers check it first."""
