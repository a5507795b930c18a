"""Our accuracy against that of the peers. docs/accuracy.md gives the method."""
