"""The demo: a broker, a simulated wearer and the real daemon, with a live view."""
