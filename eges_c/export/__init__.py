"""Every item's neighbours, and the vectors, as files."""
