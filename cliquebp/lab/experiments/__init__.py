"""Many runs as one table, which can be resumed."""
