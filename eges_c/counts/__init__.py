"""What a log says without any training: the order of its events, what is trending, and which items meet."""
