"""This face is the chat in a terminal. What is finished goes to the terminal's own scrollback."""
