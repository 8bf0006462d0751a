"""Belief propagation one message at a time."""
