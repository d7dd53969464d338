"""These plugins keep a turn going after a request has failed."""
