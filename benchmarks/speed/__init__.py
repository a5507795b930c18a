"""Every interface's speed, beside the baselines. docs/speed.md has the method and the figures."""
