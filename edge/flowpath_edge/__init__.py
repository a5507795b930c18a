"""Activity labels for sensor streams as they really arrive."""
