"""This face serves the browser. The page is an ACP client on a WebSocket."""
