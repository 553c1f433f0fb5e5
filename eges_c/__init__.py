"""Item embeddings from behaviour sequences and side information (EGES)."""
