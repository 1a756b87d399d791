"""Decides which transforms to apply, and keeps a record of why."""
