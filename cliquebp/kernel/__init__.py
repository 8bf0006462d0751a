"""Flat arrays and the compiled update. Nothing here sees a name."""
