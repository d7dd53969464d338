"""The face that reviews GitHub pull requests."""
