"""Pictures and films. Graphics libraries load only when a module here is imported."""
