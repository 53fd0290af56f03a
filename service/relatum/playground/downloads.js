// Files to take away.

import { getPicture } from "./api.js";
import { originalOf, uploadOf } from "./photos.js";
import { boxesInUse } from "./scene.js";
import { state } from "./store.js";
import { downloadZip } from "./vendor/client-zip.js";

// Training needs a label on every box.
export const STAND_IN_LABEL = "object";

export function downloadJson({ scene, model }, kind, content) {
  download(
    new Blob([`${JSON.stringify(content, null, 2)}\n`]),
    `${stemOf(scene)}.${model.name}.${kind}.json`,
  );
}

export async function downloadPicture({ scene, model, request }) {
  download(await getPicture(request, uploadOf(scene)), `${stemOf(scene)}.${model.name}.png`);
}

export const markedScenes = () => state.work.scenes.filter(({ marks }) => marks.length);

// A zip of `scenes.jsonl` and the original photos, which is what `relatum-export teach` reads.
export async function downloadScenes() {
  const scenes = markedScenes();
  const photos = scenes.map((scene, place) => ({
    name: `photos/${place + 1}-${safeName(scene)}`,
    input: originalOf(scene),
  }));
  const lines = scenes.map((scene, place) => `${JSON.stringify(labelled(scene, photos[place].name))}\n`);
  download(
    await downloadZip([{ name: "scenes.jsonl", input: lines.join("") }, ...photos]).blob(),
    "scenes.zip",
  );
}

function labelled(scene, path) {
  const boxes = boxesInUse(scene);
  const indexOf = (id) => boxes.findIndex((box) => box.id === id);
  const marked = (truth) =>
    scene.marks
      .filter(({ isTrue }) => isTrue === truth)
      .map(({ subject, predicate, object }) => ({
        subject: indexOf(subject),
        predicate,
        object: indexOf(object),
      }));
  return {
    image_path: path,
    image_size: scene.size,
    objects: boxes.map(({ label, xyxy }) => ({ label: label.trim() || STAND_IN_LABEL, box: xyxy })),
    relationships: marked(true),
    false_relationships: marked(false),
  };
}

const safeName = ({ name }) => name.replace(/[^\p{L}\p{N}._-]+/gu, "_");
const stemOf = (scene) => safeName(scene).replace(/\.[^.]*$/, "") || "photo";

function download(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
