// What a mouse, a pen or fingers do on a stage.

import { area, centre, contains, distance, minus, moved, spanning, stretched } from "./geometry.js";
import { abandon, endStep } from "./history.js";
import { addBox, boxesInUse, currentScene, findBox, mendBox, newId } from "./scene.js";
import { state, update } from "./store.js";
import { moveView } from "./zoom.js";

const STEP = "drag";
const MIDDLE_BUTTON = 1;
// A pointer that moves fewer pixels than this has clicked.
const LEAST_DRAG = { mouse: 2, pen: 4, touch: 8 };

// `project` gives the stage's projection at that moment.
export function listenForGestures(stage, project) {
  const pointers = new Map();
  let drag = null;

  function pointOf({ clientX, clientY }) {
    const { left, top } = stage.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  function press(event) {
    if (event.target.matches("input") || event.button > MIDDLE_BUTTON) return;
    stage.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, pointOf(event));
    if (pointers.size > 1) return cancel();
    const start = pointOf(event);
    drag = { start, target: event.target, ...dragOf(event, project().toPhoto(start), project) };
  }

  function move(event) {
    const [from, to] = [pointers.get(event.pointerId), pointOf(event)];
    if (!from) return;
    const before = [...pointers.values()];
    pointers.set(event.pointerId, to);
    if (pointers.size === 2) return pinch(before, [...pointers.values()]);
    if (!drag) return;
    drag.hasMoved ||= distance(drag.start, to) >= (LEAST_DRAG[event.pointerType] ?? LEAST_DRAG.mouse);
    if (drag.hasMoved) drag.move(project().toPhoto(to), from, to);
  }

  function pinch(before, after) {
    const factor = distance(...after) / distance(...before);
    if (Number.isFinite(factor)) moveView(project(), centre(before.flat()), centre(after.flat()), factor);
  }

  function release(event) {
    pointers.delete(event.pointerId);
    if (event.type === "pointercancel") return cancel();
    if (drag?.hasMoved) drag.end?.();
    else if (drag) click(drag.target, project().toPhoto(drag.start));
    drag = null;
    endStep();
  }

  // The first finger of a pinch or a scroll must leave no trace.
  function cancel() {
    abandon(STEP);
    drag = null;
  }

  // A trackpad's pinch arrives as a wheel with Ctrl. A plain wheel is the page's until there is a zoom.
  function wheel(event) {
    const [point, isPinch] = [pointOf(event), event.ctrlKey || event.metaKey];
    if (!isPinch && state.view.zoom === 1) return;
    event.preventDefault();
    if (isPinch)
      moveView(
        project(),
        point,
        point,
        Math.exp((-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY), 30)) / 100),
      );
    else moveView(project(), point, minus(point, [event.deltaX, event.deltaY]));
  }

  stage.addEventListener("pointerdown", press);
  stage.addEventListener("pointermove", move);
  stage.addEventListener("pointerup", release);
  stage.addEventListener("pointercancel", release);
  stage.addEventListener("wheel", wheel, { passive: false });
  stage.addEventListener("touchmove", (event) => event.touches.length > 1 && event.preventDefault(), {
    passive: false,
  });
  // The mouse events that follow a tap would take the focus from a label that the tap just opened.
  stage.addEventListener(
    "touchend",
    (event) => !event.target.matches("input") && event.cancelable && event.preventDefault(),
  );
}

const boxOf = (target) => findBox(target.closest("[data-box]")?.dataset.box);

// A drag is `{move, end}`. Which one begins depends on what was pressed, and with what.
function dragOf({ target, button, pointerType }, start, project) {
  const panning = { move: (_, from, to) => moveView(project(), from, to) };
  if (button === MIDDLE_BUTTON) return panning;
  if (state.isDrawing) return drawing(start);
  if (boxOf(target)) return mending(boxOf(target), target.dataset.corner?.split(",").map(Number), start);
  return pointerType === "touch" ? panning : drawing(start);
}

function drawing(start) {
  const id = newId();
  return {
    move(point) {
      const xyxy = spanning(start, point, currentScene().size);
      if (findBox(id)) mendBox(id, { xyxy }, STEP);
      else addBox({ id, xyxy }, STEP);
    },
    end: () => update({ selected: id, naming: id, isDrawing: false }),
  };
}

function mending({ id, xyxy }, corner, start) {
  return {
    move(point) {
      const [by, { size }] = [minus(point, start).map(Math.round), currentScene()];
      mendBox(id, { xyxy: corner ? stretched(xyxy, corner, by, size) : moved(xyxy, by, size) }, STEP);
      update({ selected: id });
    },
  };
}

// A label selects its box, and then renames it. Elsewhere, clicks go through the boxes there, smallest first.
function click(target, point) {
  if (target.dataset.corner) return;
  if (target.matches(".tag")) {
    const { id } = boxOf(target);
    return update({ selected: id, naming: state.selected === id ? id : null });
  }
  const under = boxesInUse(currentScene()).filter(({ xyxy }) => contains(xyxy, point));
  const ids = under.sort((a, b) => area(a.xyxy) - area(b.xyxy)).map(({ id }) => id);
  update({ selected: ids[ids.indexOf(state.selected) + 1], naming: null });
}
