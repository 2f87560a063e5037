"""Survival models, all under one contract, and their files."""
