"""Public data sets, turned into recordings."""
