"""Holds the parts of the Language Server Protocol that the LSP face and the `lsp` tool share."""
