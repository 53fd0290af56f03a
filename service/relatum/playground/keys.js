// The keyboard's shortcuts. The help dialog lists them from the same table.

import { centre, clamp, moved, spanning, stretched } from "./geometry.js";
import { redo, undo } from "./history.js";
import { addBox, boxesInUse, currentScene, findBox, mendBox, newId, removeBox } from "./scene.js";
import { state, update } from "./store.js";
import { centreOn, zoomIn, zoomOut, zoomToFit } from "./zoom.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const BOTTOM_RIGHT = [2, 3];

export const focusStage = () => document.querySelector(".stage")?.focus({ preventScroll: true });
export const toggleDrawing = () => update({ isDrawing: !state.isDrawing, selected: null });
export const toggleLabels = () => update({ showsLabels: !state.showsLabels });
export const rename = (id) => update({ selected: id, naming: id });

// Each is `[keys, what they do, action]`.
const ANYWHERE = [
  [["o"], "Open photos", () => document.getElementById("file").click()],
  [["/"], "Type a question", () => document.querySelector("#question input[type=text]").focus()],
  [["a"], "Go to the answer", () => document.querySelector(".row button")?.focus()],
  [["?"], "Show these shortcuts", () => update({ dialog: "help" })],
];
const WITH_A_PHOTO = [
  [["n"], "Add a box, and type its label", addBoxInView],
  [["b"], "Draw a box, even inside the selected one", toggleDrawing],
  [["d"], "Detect objects", () => document.getElementById("detect")?.click()],
  [["[", "]"], "Select the previous or next box", ({ key }) => selectNeighbour(key === "]" ? 1 : -1)],
  [["+", "=", "-"], "Zoom in or out", ({ key }) => (key === "-" ? zoomOut() : zoomIn())],
  [["0"], "Fit the photo", zoomToFit],
  [["l"], "Hide or show the labels", toggleLabels],
  [["Escape"], "Deselect", () => update({ selected: null, pinned: null, isDrawing: false })],
];
const WITH_A_BOX = [
  [Object.keys(ARROWS), "Move the box; with Shift, resize it; with Alt, by one pixel", nudge],
  [["Enter"], "Rename the box", () => rename(state.selected)],
  [["Delete", "Backspace"], "Remove the box", () => removeBox(state.selected)],
];
export const SHORTCUTS = [...ANYWHERE, ...WITH_A_PHOTO, ...WITH_A_BOX];

export function onKey(event) {
  const { target, ctrlKey, metaKey, altKey, shiftKey, key = "" } = event;
  if (event.defaultPrevented || event.isComposing || state.dialog) return;
  const name = key.length === 1 ? key.toLowerCase() : key;
  const isTyping = target.matches("select, input:not([type=range], [type=checkbox])");
  let action = null;
  if ((ctrlKey && !altKey) || metaKey) {
    // A form's text is not yet part of the work, so there the browser's own undo applies.
    if (!(isTyping && target.form)) action = { z: shiftKey ? redo : undo, y: redo }[name];
  } else if (isTyping) {
    if (name === "Escape") action = focusStage;
  } else if (!(altKey && /^[a-z0-9]$/.test(name))) {
    const hasBox = findBox(state.selected) && target.matches(".stage, body");
    const active = [...ANYWHERE, ...(currentScene() ? WITH_A_PHOTO : []), ...(hasBox ? WITH_A_BOX : [])];
    action = active.find(([keys]) => keys.includes(name))?.[2];
  }
  if (!action) return;
  event.preventDefault();
  action(event);
}

export function addBoxInView() {
  const [id, { size }, { zoom }] = [newId(), currentScene(), state.view];
  const middle = state.view.centre.map((share) => clamp(share, 0.5 / zoom, 1 - 0.5 / zoom));
  const corner = (sign) => size.map((length, axis) => length * (middle[axis] + sign / (8 * zoom)));
  addBox({ id, xyxy: spanning(corner(-1), corner(1), size) });
  rename(id);
}

function selectNeighbour(step) {
  const boxes = boxesInUse(currentScene());
  const place = boxes.findIndex(({ id }) => id === state.selected);
  const box = boxes.at(place < 0 ? Math.min(step, 0) : (place + step) % boxes.length);
  if (!box) return;
  update({ selected: box.id });
  centreOn(centre(box.xyxy), currentScene().size);
  focusStage();
}

function nudge({ key, shiftKey, altKey }) {
  const [{ id, xyxy }, { size }] = [findBox(state.selected), currentScene()];
  const pixels = altKey ? 1 : Math.ceil(Math.max(...size) / (64 * state.view.zoom));
  const by = ARROWS[key].map((sign) => sign * pixels);
  mendBox(
    id,
    { xyxy: shiftKey ? stretched(xyxy, BOTTOM_RIGHT, by, size) : moved(xyxy, by, size) },
    `nudge ${id}`,
  );
}
