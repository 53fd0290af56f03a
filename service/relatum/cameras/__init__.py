"""What each fixed camera has seen, and how that refines a new frame's boxes (Context R-CNN)."""
