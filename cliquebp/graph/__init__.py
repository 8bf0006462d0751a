"""Cluster graphs, their builders, elimination orders and schedules. Nothing here sees a probability."""
