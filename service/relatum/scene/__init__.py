"""From a request to a scene: the photo decoded, boxes checked, labels looked up."""
