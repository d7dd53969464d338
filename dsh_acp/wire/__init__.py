"""Speaks the protocols that faces and tools share: JSON-RPC, ACP, LSP and HTTP."""
