"""The engines behind one interface, batches, and results."""
