"""Value functions, and the features that they stand on."""
