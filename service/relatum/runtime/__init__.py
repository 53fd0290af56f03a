"""Running graphs: sessions, and batching across requests."""
