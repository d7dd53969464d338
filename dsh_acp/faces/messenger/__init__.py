"""This face puts conversations into a chat service. It uses the public API alone, and `lark` is its one service."""
