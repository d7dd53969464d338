"""This face runs prompts from cards, by hand or on a schedule. It uses the public API alone."""
