"""From a scene to ranked triplets: pair scores, then pixels for the pairs that can matter."""
