"""`make bench`: every public call, timed beside its peer."""
