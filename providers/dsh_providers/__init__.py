"""Providers of the seams that dsh_acp defines."""
