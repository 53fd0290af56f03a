"""Running graphs: sessions, the backbone's weights, and batching across requests."""
