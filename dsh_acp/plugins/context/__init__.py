"""These plugins decide what the model sees."""
