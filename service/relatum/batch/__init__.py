"""`relatum batch`: any number of scenes through a server, with nothing lost or repeated."""
