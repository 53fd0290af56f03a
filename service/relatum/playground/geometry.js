// Points are `[x, y]`, sizes are `[width, height]`, and boxes are `[left, top, right, bottom]`.

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
export const minus = (a, b) => [a[0] - b[0], a[1] - b[1]];
export const distance = (a, b) => Math.hypot(...minus(a, b));
export const sizeOf = (box) => minus(box.slice(2), box);
export const area = (box) => sizeOf(box).reduce((width, height) => width * height);
export const centre = (box) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
export const contains = (box, [x, y]) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3];

export function overlap(a, b) {
  const shared = (axis) => Math.max(Math.min(a[axis + 2], b[axis + 2]) - Math.max(a[axis], b[axis]), 0);
  return shared(0) * shared(1);
}

export const iou = (a, b) => overlap(a, b) / (area(a) + area(b) - overlap(a, b));

// The box between two corners, in whole pixels, inside the frame, and at least one pixel to a side.
export function spanning(from, to, frame) {
  const [[left, right], [top, bottom]] = frame.map((length, axis) => {
    const low = clamp(Math.round(Math.min(from[axis], to[axis])), 0, length - 1);
    return [low, clamp(Math.round(Math.max(from[axis], to[axis])), low + 1, length)];
  });
  return [left, top, right, bottom];
}

// The same box, moved as far as the frame allows.
export function moved(box, by, frame) {
  const shift = frame.map((length, axis) => clamp(by[axis], -box[axis], length - box[axis + 2]));
  return box.map((value, edge) => value + shift[edge % 2]);
}

// The box with one corner, such as `[0, 3]` for left and bottom, moved.
export function stretched(box, corner, by, frame) {
  const edges = box.map((value, edge) => (corner.includes(edge) ? value + by[edge % 2] : value));
  return spanning(edges, edges.slice(2), frame);
}
