"""Commands: the `bash` tool, and the jobs that go on in the background."""
