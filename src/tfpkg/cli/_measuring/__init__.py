"""Time, for `bench`, `profile` and `compare`."""
