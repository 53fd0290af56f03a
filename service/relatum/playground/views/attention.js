// An attention map as a picture: a dark veil over the photo, thinnest where the model looked.

const SIDE = 256;
const veils = new WeakMap();

export function attentionVeil(attention, size) {
  if (!veils.has(attention)) veils.set(attention, draw(attention, size));
  return veils.get(attention);
}

const penOf = (width, height) =>
  Object.assign(document.createElement("canvas"), { width, height }).getContext("2d");

function draw({ box, weights }, size) {
  const flat = weights.flat();
  const [least, most] = [Math.min(...flat), Math.max(...flat)];
  const cells = new ImageData(weights[0].length, weights.length);
  flat.forEach(
    (weight, cell) => (cells.data[4 * cell + 3] = 255 * Math.sqrt((weight - least) / (most - least || 1))),
  );
  const grid = penOf(cells.width, cells.height);
  grid.putImageData(cells, 0, 0);

  const [left, top, right, bottom] = box.map((value, edge) => (SIDE * value) / size[edge % 2]);
  const pen = penOf(SIDE, SIDE);
  pen.fillStyle = "rgb(12 15 20 / 76%)";
  pen.fillRect(0, 0, SIDE, SIDE);
  Object.assign(pen, { globalCompositeOperation: "destination-out", imageSmoothingQuality: "high" });
  pen.drawImage(grid.canvas, left, top, right - left, bottom - top);
  return pen.canvas.toDataURL();
}
