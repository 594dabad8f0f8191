"""The value network, with its derivatives written out by hand."""
