"""A conversion as its caller sees it: the job for a child process, and its progress."""
