"""A photo and a request for it, to try things with.

The photo shows the astronaut Eileen Collins. It is by NASA, and in the public domain.
"""

from pathlib import Path

EXAMPLE_PHOTO = Path(__file__).with_name("astronaut.jpg")
EXAMPLE_REQUEST = Path(__file__).with_name("astronaut.json")
EXAMPLE_RESPONSE = Path(__file__).with_name("response.json")
"""What `spatial` answers; the OpenAPI document shows it."""
