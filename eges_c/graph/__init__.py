"""The paper's item graph, and random walks on it."""
