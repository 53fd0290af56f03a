// The ranked list beside the photo.

import { byId, coloured, element } from "./dom.js";
import { highlight } from "./overlay.js";

export function listAnswer(answer) {
  const triplets = (answer?.triplets ?? []).map(({ subject, predicate, object, score, attention }, triplet) =>
    row([chip(subject), element("b", {}, predicate), chip(object)], score, {
      objects: [subject.index, object.index],
      size: answer.image_size,
      triplet,
      attention,
    }),
  );
  const attributes = (answer?.attributes ?? []).map(({ subject, attribute, score }) =>
    row([chip(subject), element("b", {}, "is"), element("span", {}, attribute)], score, { objects: [subject.index] }),
  );
  byId("triplets").replaceChildren(...triplets, ...attributes);
  byId("triplets").className = answer ? "answered" : "";
  byId("warnings").replaceChildren(...(answer?.warnings ?? []).map(({ message }) => element("li", {}, message)));
}

const chip = ({ label, index }) => coloured(element("span", { className: "chip" }, label), index);

function row(words, score, chosen) {
  const bar = element("span", { className: "bar" });
  bar.style.setProperty("--share", `${100 * score}%`);
  const item = element("li", { tabIndex: 0 }, ...words, bar, element("span", { className: "score" }, score.toFixed(2)));
  for (const type of ["mouseenter", "focus"]) item.addEventListener(type, () => highlight(chosen));
  for (const type of ["mouseleave", "blur"]) item.addEventListener(type, () => highlight(null));
  return item;
}
