"""What is known of models: their windows, limits, efforts and prices."""
