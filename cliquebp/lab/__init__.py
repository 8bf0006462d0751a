"""Comparisons, SAT, generators, experiments and pictures: what is built on the engines."""
