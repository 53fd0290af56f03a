// Which part of the photo a stage shows. A view is `{zoom, centre}`, with `centre` in fractions of the photo.

import { clamp } from "./geometry.js";
import { state, update, WHOLE_PHOTO } from "./store.js";

export const MOST_ZOOM = 32;
const STEP = 1.5;

// Converts between the pixels of a photo of `size` and those of a stage of size `room`.
export function projection(size, room, view = state.view) {
  const scale = view.zoom * Math.min(room[0] / size[0], room[1] / size[1]);
  const corner = size.map((length, axis) => {
    const spare = room[axis] - scale * length;
    return spare > 0 ? spare / 2 : clamp(room[axis] / 2 - view.centre[axis] * scale * length, spare, 0);
  });
  return {
    size,
    room,
    scale,
    toStage: (values) => values.map((value, edge) => corner[edge % 2] + scale * value),
    toPhoto: (values) => values.map((value, edge) => (value - corner[edge % 2]) / scale),
  };
}

// Zooms by `factor`, and brings what was at the stage's point `from` to its point `to`.
export function moveView({ size, room }, from, to, factor = 1) {
  const { scale, toPhoto } = projection(size, room);
  const zoom = clamp(state.view.zoom * factor, 1, MOST_ZOOM);
  const newScale = (scale * zoom) / state.view.zoom;
  const centre = toPhoto(from).map(
    (value, axis) => (value + (room[axis] / 2 - to[axis]) / newScale) / size[axis],
  );
  update({ view: { zoom, centre } });
}

function zoomBy(factor) {
  update({ view: { ...state.view, zoom: clamp(state.view.zoom * factor, 1, MOST_ZOOM) } });
}

export const zoomIn = () => zoomBy(STEP);
export const zoomOut = () => zoomBy(1 / STEP);
export const zoomToFit = () => update({ view: WHOLE_PHOTO });

export function centreOn(point, size) {
  update({ view: { ...state.view, centre: point.map((value, axis) => value / size[axis]) } });
}
