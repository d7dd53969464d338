"""Reads and changes the user's files: documents, the project's root, and which files hold secrets."""
