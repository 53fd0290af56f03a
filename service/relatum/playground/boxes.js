// The editable objects: boxes on the photo, and the list of their labels.

import { byId, coloured, element } from "./dom.js";

const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Boxes {
  objects = [];
  size = [1, 1];

  constructor(onChange) {
    this.onChange = onChange;
    byId("stage").addEventListener("pointerdown", (event) => this.startDrawing(event));
  }

  replace(objects, size = this.size) {
    Object.assign(this, { objects, size });
    byId("boxes").replaceChildren(...objects.map((_, index) => this.boxElement(index)));
    byId("objects").replaceChildren(...objects.map((_, index) => this.rowElement(index)));
    objects.forEach((_, index) => this.refresh(index));
    this.onChange();
  }

  add(box = [0.3, 0.3, 0.7, 0.7].map((share, axis) => share * this.size[axis % 2])) {
    this.replace([...this.objects, { label: "object", box: box.map(Math.round) }]);
    this.rename(this.objects.length - 1);
  }

  remove(index) {
    this.replace(this.objects.toSpliced(index, 1));
    byId("add").focus();
  }

  rename(index) {
    const input = byId("objects").children[index].querySelector("input");
    input.focus();
    input.select();
  }

  boxElement(index) {
    const tag = element("button", { className: "tag" });
    const corner = element("span", { className: "corner" });
    for (const [handle, resizes] of [[tag, false], [corner, true]]) {
      handle.addEventListener("pointerdown", (event) => {
        event.stopPropagation();
        const start = this.objects[index].box;
        this.drag(event, (delta) => this.adjust(index, start, delta, resizes));
      });
    }
    tag.addEventListener("dblclick", () => this.rename(index));
    tag.addEventListener("keydown", (event) => this.onKey(event, index));
    return coloured(element("div", { className: "box" }, tag, corner), index);
  }

  rowElement(index) {
    const { label } = this.objects[index];
    const input = element("input", { value: label, maxLength: 200, ariaLabel: `Label of object ${index}` });
    input.addEventListener("input", () => {
      this.objects[index].label = input.value;
      this.refresh(index);
      this.onChange();
    });
    const remove = element("button", { className: "small", ariaLabel: `Remove object ${index}` }, "Remove");
    remove.addEventListener("click", () => this.remove(index));
    return coloured(element("li", {}, input, element("span", { className: "read-as" }), remove), index);
  }

  showReadings(labels) {
    this.objects.forEach(({ label }, index) => {
      const reading = labels[label] ?? "unknown";
      const note = byId("objects").children[index].querySelector(".read-as");
      note.textContent = reading === label ? "" : `read as ${reading}`;
    });
  }

  onKey(event, index) {
    const { box } = this.objects[index];
    if (event.key in STEPS) {
      const step = Math.max(1, Math.max(...this.size) / 100);
      this.adjust(index, box, STEPS[event.key].map((sign) => sign * step), event.shiftKey);
    } else if (event.key === "Enter") this.rename(index);
    else if (event.key === "Delete" || event.key === "Backspace") this.remove(index);
    else return;
    event.preventDefault();
  }

  adjust(index, start, delta, resizes) {
    const shift = delta.map((value, axis) => {
      const least = resizes ? start[axis] - start[axis + 2] + 2 : -start[axis];
      return clamp(value, least, this.size[axis] - start[axis + 2]);
    });
    const moved = (value, edge) => Math.round(resizes && edge < 2 ? value : value + shift[edge % 2]);
    this.objects[index].box = start.map(moved);
    this.refresh(index);
    this.onChange();
  }

  startDrawing(event) {
    if (event.button !== 0) return;
    const outline = coloured(element("div", { className: "box" }), this.objects.length);
    const start = this.pointAt(event);
    let box = [...start, ...start];
    byId("boxes").append(outline);
    const onMove = (delta) => {
      const end = delta.map((value, axis) => clamp(start[axis] + value, 0, this.size[axis]));
      box = [Math.min, Math.max].flatMap((pick) => [0, 1].map((axis) => pick(start[axis], end[axis])));
      this.position(outline, box);
    };
    this.drag(event, onMove, () => {
      outline.remove();
      if (Math.min(box[2] - box[0], box[3] - box[1]) > Math.max(...this.size) / 100) this.add(box);
    });
  }

  drag(event, onMove, onEnd = () => {}) {
    const [handle, start, stop] = [event.currentTarget, this.pointAt(event), new AbortController()];
    const listen = (type, listener) => handle.addEventListener(type, listener, { signal: stop.signal });
    handle.setPointerCapture(event.pointerId);
    listen("pointermove", (move) => onMove(this.pointAt(move).map((value, axis) => value - start[axis])));
    listen("lostpointercapture", () => {
      stop.abort();
      onEnd();
    });
  }

  pointAt({ clientX, clientY }) {
    const { left, top, width, height } = byId("stage").getBoundingClientRect();
    return [((clientX - left) / width) * this.size[0], ((clientY - top) / height) * this.size[1]];
  }

  refresh(index) {
    const { label, box } = this.objects[index];
    const node = byId("boxes").children[index];
    node.firstChild.textContent = label.trim() || "?";
    this.position(node, box);
  }

  position(node, box) {
    const [left, top, right, bottom] = box.map((value, edge) => (100 * value) / this.size[edge % 2]);
    node.classList.toggle("rightmost", left > 80);
    node.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  }
}
