"""Every public call and every solver, timed beside its peers."""
