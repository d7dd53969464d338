"""Runs an agent on scripted or recorded replies in place of a model."""
