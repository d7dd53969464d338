"""This face serves editors that have no ACP client, as a language server."""
