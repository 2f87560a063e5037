"""From a raw table to the numbers that a model takes."""
