"""Comparing models on a study or a ready table, and applying a saved one."""
