// Where arrows, labels and captions go on a stage, so that they cover little. All in the stage's pixels.

import { area, centre, clamp, distance, moved, overlap } from "./geometry.js";

const SHORTEST_ARROW = 90;
const SWAY = 0.2;
const [TEXT_HEIGHT, TEXT_PADDING, WIDEST_TEXT] = [18, 12, 160];
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 11px ${getComputedStyle(document.documentElement).fontFamily}`;

// A curve from box to box, as a function from 0..1 to a point.
// It bends to its own left, so a pair and its reverse never coincide.
export function arc(from, to) {
  const ends = [centre(from), centre(to)];
  const gap = distance(...ends);
  if (gap < SHORTEST_ARROW) {
    // Nested boxes have close centres, so the larger one's end moves away within its box.
    const [large, box] = area(from) >= area(to) ? [0, from] : [1, to];
    ends[large] = ends[1 - large].map((value, axis) => {
      const away = gap > 1 ? (ends[large][axis] - value) / gap : -axis;
      return clamp(value + SHORTEST_ARROW * away, box[axis], box[axis + 2]);
    });
  }
  const [[x0, y0], [x1, y1]] = ends;
  const bend = [(x0 + x1) / 2 + SWAY * (y1 - y0), (y0 + y1) / 2 - SWAY * (x1 - x0)];
  return (t) =>
    bend.map(
      (value, axis) => (1 - t) ** 2 * ends[0][axis] + 2 * t * (1 - t) * value + t ** 2 * ends[1][axis],
    );
}

// Places each text on the first of its spots that covers the least of the earlier ones.
export class Placer {
  #taken = [];
  #room;

  constructor(room) {
    this.#room = room;
  }

  // Outside the box where there is room, so that the thing itself stays in sight.
  label(text, [left, top, right, bottom]) {
    return this.#place(text, (width) =>
      [top - TEXT_HEIGHT, bottom, top].flatMap((y) => [
        [left, y],
        [right - width, y],
      ]),
    );
  }

  caption(text, pointAt) {
    return this.#place(text, (width) =>
      [0, -1, 1].flatMap((rows) =>
        [0.5, 0.35, 0.65, 0.2].map(pointAt).map(([x, y]) => [x - width / 2, y + (rows - 0.5) * TEXT_HEIGHT]),
      ),
    );
  }

  #place(text, cornersFor) {
    const width = Math.min(Math.ceil(ruler.measureText(text).width) + TEXT_PADDING, WIDEST_TEXT);
    const spots = cornersFor(width).map(([x, y]) =>
      moved([x, y, x + width, y + TEXT_HEIGHT], [0, 0], this.#room),
    );
    const covered = spots.map((one) => this.#taken.reduce((sum, other) => sum + overlap(one, other), 0));
    const spot = spots[covered.indexOf(Math.min(...covered))];
    this.#taken.push(spot);
    return spot;
  }
}
