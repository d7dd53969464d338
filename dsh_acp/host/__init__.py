"""Owns the live sessions. Faces attach to a session here, and all read one view of it."""
