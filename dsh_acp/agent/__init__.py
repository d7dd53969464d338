"""The agent: its inbox, its loop, its tools and its prompt."""
