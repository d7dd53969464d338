"""Holds the parts of the Agent Client Protocol that more than one face or tool uses."""

PROTOCOL_VERSION = 1
