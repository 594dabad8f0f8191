"""Dynamic programming on a simplicial grid."""
