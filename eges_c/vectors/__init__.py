"""`KeyedVectors`, and exact top-k search."""
