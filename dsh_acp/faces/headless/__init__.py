"""This face serves scripts: it takes one turn, and prints the answer."""
