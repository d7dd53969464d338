"""Carries requests to a model server: directly, or through a proxy."""
