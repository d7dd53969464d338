"""The definitions of capabilities: protocols, their value types and their keys."""
