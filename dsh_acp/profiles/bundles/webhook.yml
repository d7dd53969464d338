- insert:
    - {id: webhook, name: dsh_acp.faces.github.server}
# These start programs in a session's folder, and here that holds a stranger's code.
- {id: hooks, disabled: true}
- {id: mcp, disabled: true}
- {id: tool-lsp, disabled: true}
