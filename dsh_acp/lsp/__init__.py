"""The agent as a language server, and the parts of the protocol that the `lsp` tool shares."""
