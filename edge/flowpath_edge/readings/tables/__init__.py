"""Tables as people save them, turned into rows of a recording or into one clear message."""
