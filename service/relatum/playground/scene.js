// The scene on show, and the edits that can be made to it.
//
// A scene is `{id, name, origin, size, boxes, threshold, marks}`.
// A box is `{id, label, xyxy}`. It also has a `score` while only the detector vouches for it.
// A mark is `{subject, predicate, object, isTrue}`, with the ids of two boxes.

import { edit } from "./history.js";
import { state } from "./store.js";

// `crypto.randomUUID` would need HTTPS.
export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export const currentScene = () => state.work.scenes.find(({ id }) => id === state.work.current);
export const isDetected = (box) => box.score !== undefined;
export const boxesInUse = (scene) => scene.boxes.filter(({ score = 1 }) => score >= scene.threshold);
export const findBox = (id) => currentScene()?.boxes.find((box) => box.id === id);

// A box's label, with a number where that alone doesn't tell it from the others.
export function nameOf(box) {
  const label = box.label.trim();
  const alike = boxesInUse(currentScene()).filter((other) => other.label.trim() === label);
  const needsNumber = alike.includes(box) && (alike.length > 1 || !label);
  return `${label || "unlabelled"}${needsNumber ? ` ${alike.indexOf(box) + 1}` : ""}`;
}

export function editScene(change, step, id = state.work.current) {
  const scenes = state.work.scenes.map((scene) => (scene.id === id ? { ...scene, ...change(scene) } : scene));
  edit({ scenes }, step);
}

export function addBox(box, step) {
  editScene(({ boxes }) => ({ boxes: [...boxes, { label: "", ...box }] }), step);
}

// A box that a person has touched is certain.
const vouchedFor = (boxes, ids, changes = {}) =>
  boxes.map((box) => (ids.includes(box.id) ? { ...box, ...changes, score: undefined } : box));

export function mendBox(id, changes, step) {
  editScene(({ boxes }) => ({ boxes: vouchedFor(boxes, [id], changes) }), step);
}

export function removeBox(id) {
  editScene(({ boxes, marks }) => ({
    boxes: boxes.filter((box) => box.id !== id),
    marks: marks.filter(({ subject, object }) => subject !== id && object !== id),
  }));
}

export const keyOf = ({ subject, predicate, object }) =>
  JSON.stringify([subject, predicate.toLowerCase(), object]);

// True, false, or undefined for a triplet with no mark.
export const truthOf = (triplet) => currentScene().marks.find((one) => keyOf(one) === keyOf(triplet))?.isTrue;

// Gives a triplet its mark. With undefined, takes the mark away.
export function mark({ subject, predicate, object }, isTrue) {
  const made = { subject, predicate, object, isTrue };
  editScene(({ boxes, marks }) => {
    const others = marks.filter((other) => keyOf(other) !== keyOf(made));
    if (isTrue === undefined) return { marks: others };
    return { marks: [...others, made], boxes: vouchedFor(boxes, [subject, object]) };
  });
}

export const toggleMark = (triplet, isTrue) =>
  mark(triplet, truthOf(triplet) === isTrue ? undefined : isTrue);
