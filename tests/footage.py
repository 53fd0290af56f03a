"""Made-up camera footage, and a memory model trained on it."""

import json

from PIL import Image

from tests.helpers import code_block, picture, run


def write_footage(folder):
    """Two cameras, past each of which an astronaut moves in four frames."""
    images, annotations = [], []
    for number in range(8):
        left, frame = (
            20 * (number % 4),
            Image.new("RGB", (320, 256), ("grey", "green")[number // 4]),
        )
        frame.paste(picture().resize((200, 200)), (left, 56))
        frame.save(folder / f"{number}.jpg")
        taken = f"2027-01-05 08:30:0{number}"
        images.append(
            {"id": number, "file_name": f"{number}.jpg", "location": number // 4, "datetime": taken}
        )
        annotations.append({"image_id": number, "category_id": 1, "bbox": [left + 8, 62, 135, 194]})
    categories = [{"id": 0, "name": "empty"}, {"id": 1, "name": "astronaut"}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(content))


def train_camera_bundle(folder, settings=""):
    write_footage(folder)
    quick = "detector_size = 640\nleast_steps = 40\nlearning_rate = 0.03\n"
    (folder / "gates.toml").write_text(code_block("cameras.md", "toml") + quick + settings)
    run("run", "gates.toml", "--data", ".", "--out", "run", package="relatum_export", cwd=folder)
    return folder / "run/bundle"
