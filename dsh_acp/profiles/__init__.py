"""Turns bundles and patches into mounted plugins."""
