"""`relatum-export teach`: adapts a model of any words to a few labelled photos."""
