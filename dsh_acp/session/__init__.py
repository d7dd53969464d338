"""The log of a conversation and the folds over it. No I/O happens here."""
