"""Every item's neighbours, every user's list, and the vectors, as files."""
