"""Made-up photos of a crate on a pallet, for teaching and training on."""

from PIL import Image, ImageDraw

OBJECTS_SHOWN = [
    {"label": "crate", "box": [60, 40, 160, 140]},
    {"label": "pallet", "box": [40, 140, 190, 180]},
]
PREDICATES = ["cleared for", "Barred from"]


def crate_scene(number, folder):
    """Only the crate's colour says which predicate holds. The photo is written in `folder`."""
    shade = 20 + 7 * number % 90
    image = Image.new("RGB", (224, 224), (255 - shade,) * 3)
    colours = [(shade, 200, shade), (200, shade, shade)][number % 2], (150, 110, 60)
    for item, colour in zip(OBJECTS_SHOWN, colours, strict=True):
        ImageDraw.Draw(image).rectangle(item["box"], colour, "black", 3)
    image.save(folder / f"{number}.png")
    relationships = [{"subject": 0, "predicate": PREDICATES[number % 2], "object": 1}]
    return {"image_path": f"{number}.png", "objects": OBJECTS_SHOWN, "relationships": relationships}
