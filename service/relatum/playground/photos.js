// Opens photos. Each becomes a scene of its own, so none takes the place of earlier work.

import { getExample, getPreview } from "./api.js";
import { edit } from "./history.js";
import { attempt } from "./problems.js";
import { newId } from "./scene.js";
import { keepPhoto } from "./storage.js";
import { state, update, WHOLE_PHOTO } from "./store.js";

const FIRST_THRESHOLD = 0.7;
const SMALL_BYTES = 500_000;
const FRESH_LOOK = { view: WHOLE_PHOTO, selected: null, naming: null, pinned: null, pointed: null };

// `origin` is "file" or "paste". Only a file has a name that a command can use.
export async function openPhotos(files, origin) {
  for (const file of files) {
    await attempt(`Opening ${file.name}`, async () => {
      // A copy, since a `File` can't be read once it has moved or changed on disk.
      const original = new Blob([await file.arrayBuffer()]);
      const { preview, size } = await getPreview(original);
      await addScene({ name: file.name, origin, size, boxes: [] }, { original, preview });
    });
  }
}

export const openExample = () =>
  attempt("Opening the example", async () => {
    const [photo, { objects }] = await Promise.all([getExample("jpg", "blob"), getExample("json", "json")]);
    const { width, height } = await createImageBitmap(photo);
    const boxes = objects.map(({ label, box }) => ({ id: newId(), label, xyxy: box }));
    const scene = { name: "astronaut.jpg", origin: "example", size: [width, height], boxes };
    await addScene(scene, { original: photo, preview: photo });
  });

async function addScene(fields, photo) {
  const scene = { id: newId(), threshold: FIRST_THRESHOLD, marks: [], ...fields };
  await keepPhoto(scene.id, photo);
  edit({ scenes: [...state.work.scenes, scene], current: scene.id });
  update(FRESH_LOOK);
}

export function showScene(id) {
  update({ work: { ...state.work, current: id }, ...FRESH_LOOK });
}

export function removeScene() {
  const place = state.work.scenes.findIndex(({ id }) => id === state.work.current);
  const scenes = state.work.scenes.toSpliced(place, 1);
  edit({ scenes, current: (scenes[place] ?? scenes.at(-1))?.id });
  update(FRESH_LOOK);
}

export const originalOf = (scene) => state.photos.get(scene.id).blobs.original;

// What goes to the server with each question: the photo itself, unless its preview saves much.
export function uploadOf(scene) {
  const { original, preview } = state.photos.get(scene.id).blobs;
  return original.size <= Math.max(preview.size, SMALL_BYTES) ? original : preview;
}
