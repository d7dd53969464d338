"""Each face connects one kind of client to the host. No face imports another."""
