"""A response as a picture, a table or a graph."""
