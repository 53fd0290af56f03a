// Draws an answer over the photo: arrows, predicates, and where the model looked.

import { byId, coloured, element, svgElement } from "./dom.js";

export function drawTriplets(answer) {
  byId("arrows").replaceChildren();
  byId("captions").replaceChildren();
  highlight(null);
  if (!answer) return;
  const stage = byId("stage").getBoundingClientRect();
  const scale = stage.width / answer.image_size[0];
  const taken = [...document.querySelectorAll(".tag")].map((tag) => tag.getBoundingClientRect());
  for (const { subject, predicate, object } of answer.triplets) {
    const pointAt = arc(...[subject, object].map(({ box }) => box.map((value) => value * scale)));
    byId("arrows").append(arrow(pointAt, subject.index, object.index));
    const caption = coloured(element("span", { className: "caption" }, predicate), subject.index);
    byId("captions").append(caption);
    taken.push(place(caption, pointAt, stage, taken));
  }
}

// A curve from box to box that bends to its own left, so a pair and its reverse never coincide.
function arc(from, to) {
  const centre = (box) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
  const area = (box) => (box[2] - box[0]) * (box[3] - box[1]);
  const ends = [centre(from), centre(to)];
  const gap = Math.hypot(ends[1][0] - ends[0][0], ends[1][1] - ends[0][1]);
  if (gap < 110) {
    // Nested boxes have close centres, so the larger one's end moves away within its box.
    const [large, box] = area(from) >= area(to) ? [0, from] : [1, to];
    ends[large] = ends[1 - large].map((value, axis) => {
      const away = gap > 1 ? (ends[large][axis] - value) / gap : -axis;
      return Math.min(Math.max(value + 110 * away, box[axis]), box[axis + 2]);
    });
  }
  const [[x0, y0], [x1, y1]] = ends;
  const bend = [(x0 + x1) / 2 + (y1 - y0) * 0.25, (y0 + y1) / 2 - (x1 - x0) * 0.25];
  return (t) => bend.map((value, axis) => (1 - t) ** 2 * ends[0][axis] + 2 * t * (1 - t) * value + t ** 2 * ends[1][axis]);
}

function arrow(pointAt, subject, object) {
  const points = Array.from({ length: 21 }, (_, step) => pointAt(step / 20));
  const [[cx, cy], [bx, by], [x, y]] = [points[0], points[18], points[20]];
  const transform = `translate(${x} ${y}) rotate(${(Math.atan2(y - by, x - bx) * 180) / Math.PI})`;
  const head = coloured(svgElement("polygon", { points: "5,0 -10,7 -10,-7", transform }), object);
  const line = svgElement("path", { d: `M${points.join("L")}` });
  return coloured(svgElement("g", {}, line, svgElement("circle", { cx, cy, r: 4 }), head), subject);
}

// Takes the first spot along the arc that covers no other caption, or else the last.
function place(caption, pointAt, stage, taken) {
  const { width, height } = caption.getBoundingClientRect();
  const spots = [0, -1, 1, -2, 2].flatMap((rows) =>
    [0.5, 0.35, 0.65, 0.2].map(pointAt).map(([x, y]) => {
      const left = Math.min(Math.max(x - width / 2, 0), stage.width - width);
      const top = Math.min(Math.max(y + (rows - 0.5) * height, 0), stage.height - height);
      return new DOMRect(stage.left + left, stage.top + top, width, height);
    }),
  );
  const apart = (a, b) => a.right < b.left || b.right < a.left || a.bottom < b.top || b.bottom < a.top;
  const spot = spots.find((one) => taken.every((other) => apart(one, other))) ?? spots.at(-1);
  caption.style.translate = `${spot.left - stage.left}px ${spot.top - stage.top}px`;
  return spot;
}

// Fades all but the given objects and triplet. With null, shows everything.
export function highlight(chosen) {
  const fade = (id, shown) =>
    [...byId(id).children].forEach((node, index) => node.classList.toggle("faded", !!chosen && !shown(index)));
  fade("boxes", (index) => chosen.objects.includes(index));
  for (const id of ["arrows", "captions"]) fade(id, (index) => index === chosen.triplet);
  drawAttention(chosen?.attention, chosen?.size);
}

function drawAttention(attention, size) {
  const canvas = Object.assign(byId("attention"), { width: 512, height: 512 });
  if (!attention) return;
  const weights = attention.weights.flat();
  const [least, most] = [Math.min(...weights), Math.max(...weights)];
  const cells = new ImageData(attention.weights[0].length, attention.weights.length);
  weights.forEach((weight, cell) => (cells.data[4 * cell + 3] = (255 * (weight - least)) / (most - least || 1)));
  const grid = new OffscreenCanvas(cells.width, cells.height);
  grid.getContext("2d").putImageData(cells, 0, 0);
  const [left, top, right, bottom] = attention.box.map((value, edge) => (512 * value) / size[edge % 2]);
  const pen = canvas.getContext("2d");
  pen.fillStyle = "rgb(20 24 31 / 70%)";
  pen.fillRect(0, 0, 512, 512);
  Object.assign(pen, { globalCompositeOperation: "destination-out", imageSmoothingQuality: "high" });
  pen.drawImage(grid, left, top, right - left, bottom - top);
}
