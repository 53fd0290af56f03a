// Keeps the work in this browser, and the same in all of its tabs.
// Scenes go to localStorage, which writes at once. Photos are too large for it, and go to IndexedDB.

import { state, update } from "./store.js";
import { createStore, delMany, get, keys, set } from "./vendor/idb-keyval.js";

const KEY = "relatum.work";
let database = null;
let saved = null;

const shelf = () => (database ??= createStore("relatum", "photos"));
const storedWork = () => JSON.parse(localStorage.getItem(KEY));
const has = (work, id) => work.scenes.some((scene) => scene.id === id);

// A photo is `{original, preview}`, both blobs.
export async function keepPhoto(id, photo) {
  hold(id, photo);
  await warning(() => set(id, photo, shelf()));
}

// Resolves to whether this browser has been here before.
export async function restore() {
  saved = state.work;
  addEventListener("storage", ({ key }) => key === KEY && warning(followOtherTab));
  return warning(async () => {
    const work = storedWork();
    if (!work) return false;
    await adopt({ ...work, question: { ...state.work.question, ...work.question } });
    const removed = (await keys(shelf())).filter((id) => !has(storedWork(), id));
    await delMany(removed, shelf());
    return true;
  });
}

export function save() {
  if (state.work === saved) return;
  // Another tab may have cleared away the photo of a scene that undo has just brought back.
  const returned = state.work.scenes.filter(({ id }) => !has(saved, id));
  for (const { id } of returned) warning(() => set(id, state.photos.get(id).blobs, shelf()));
  saved = state.work;
  warning(() => localStorage.setItem(KEY, JSON.stringify(saved)));
}

// Steps from before the other tab's change would undo that too, so the history starts afresh.
async function followOtherTab() {
  const { scenes } = storedWork();
  if (JSON.stringify(scenes) !== JSON.stringify(state.work.scenes)) await adopt({ ...state.work, scenes });
}

async function adopt(work) {
  for (const { id } of work.scenes) {
    const photo = state.photos.get(id)?.blobs ?? (await get(id, shelf()));
    if (photo) hold(id, photo);
  }
  const scenes = work.scenes.filter(({ id }) => state.photos.has(id));
  saved = { ...work, scenes, current: has({ scenes }, work.current) ? work.current : scenes[0]?.id };
  update({ work: saved, past: [], future: [] });
}

function hold(id, blobs) {
  if (!state.photos.has(id)) state.photos.set(id, { blobs, url: URL.createObjectURL(blobs.preview) });
}

let hasWarned = false;

async function warning(action) {
  try {
    return await action();
  } catch {
    const detail = "Its storage is full or turned off. Export your work before you leave the page.";
    if (!hasWarned) update({ notice: { title: "This browser can't keep your work", detail } });
    hasWarned = true;
    addEventListener("beforeunload", askBeforeLeaving);
  }
}

function askBeforeLeaving(event) {
  if (state.past.length) event.preventDefault();
}
