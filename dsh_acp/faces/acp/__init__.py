"""The Agent Client Protocol face."""
