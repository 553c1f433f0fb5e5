"""From trained weights to lists of items."""
