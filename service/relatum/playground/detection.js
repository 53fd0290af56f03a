// Adds the detector's boxes to a scene. The user's own boxes stay as they are.

import { getAnswer } from "./api.js";
import { iou, spanning } from "./geometry.js";
import { uploadOf } from "./photos.js";
import { attempt } from "./problems.js";
import { currentScene, editScene, isDetected, newId } from "./scene.js";
import { update } from "./store.js";

// Every box from here up is fetched, so moving the threshold needs no second detection.
export const LEAST_THRESHOLD = 0.05;

// Keeps only `labels`, if there are any.
export function detect(labels = []) {
  const scene = currentScene();
  const options = { min_score: LEAST_THRESHOLD, labels: labels.length ? labels : undefined };
  return attempt("Detecting objects", async () => {
    const { answer } = await getAnswer(
      { image_size: scene.size, pairs: [], detect: options },
      uploadOf(scene),
    );
    const found = answer.objects.map(({ label, box, score }) => {
      return { id: newId(), label, xyxy: spanning(box, box.slice(2), scene.size), score };
    });
    if (found.length) editScene(({ boxes }) => ({ boxes: merged(boxes, found) }), null, scene.id);
    else update({ notice: { title: "The detector found nothing", detail: "Draw the boxes yourself." } });
  });
}

function merged(boxes, found) {
  const own = boxes.filter((box) => !isDetected(box));
  const repeats = (a, b) => iou(a.xyxy, b.xyxy) >= (a.label === b.label ? 0.7 : 0.9);
  return [...own, ...found.filter((box) => !own.some((other) => repeats(box, other)))];
}
