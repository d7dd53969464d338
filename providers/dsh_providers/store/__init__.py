"""Homes for session logs."""
