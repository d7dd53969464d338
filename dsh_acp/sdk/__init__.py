"""The Python SDK: an ACP client that starts its own server."""
