"""These plugins decide whether a call may run."""
