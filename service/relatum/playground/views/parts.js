// Small pieces that the views share. `html` puts every value in as text, never as markup.

import { currentScene, findBox, nameOf } from "../scene.js";
import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export const html = htm.bind(h);

// The same as those of `/v1/relationships/render`.
const COLOURS = ["#ffd43b", "#4dd4ff", "#ff8fab", "#8ce99a", "#c5a3ff", "#ffa94d", "#63e6d2", "#a5c8ff"];
const ICONS = {
  add: "M12 5v14M5 12h14",
  box: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5M12 9v6M9 12h6",
  close: "M6 6l12 12M18 6L6 18",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  eye: "M2 12c5-9 15-9 20 0-5 9-15 9-20 0zM12 9.5a2.5 2.5 0 100 5 2.5 2.5 0 000-5",
  help: "M8.5 8.5a3.5 3.5 0 115.5 2.9c-1.3.9-2 1.6-2 3.1M12 19v.1",
  key: "M8 11a4.5 4.5 0 100 9 4.5 4.5 0 000-9M11.5 12.5L20 4M16.5 7.5l3 3",
  label: "M4 4h8l9 9-8 8-9-9zM8.5 8.5v.1",
  minus: "M5 12h14",
  photo: "M4 5h16v14H4zM4 16l5-5 5 5 2-2 4 4M15.5 9v.1",
  redo: "M15 5l5 5-5 5M20 10H9a5 5 0 000 10h3",
  remove: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  tick: "M5 13l4 4L19 7",
  undo: "M9 5l-5 5 5 5M4 10h11a5 5 0 010 10h-3",
};

export const classes = (flags) =>
  Object.keys(flags)
    .filter((name) => flags[name])
    .join(" ");
export const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;

export function colourOf(id) {
  const place = currentScene().boxes.findIndex((box) => box.id === id);
  return { "--colour": COLOURS[place % COLOURS.length] };
}

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;

export const Button = ({ icon, children, ...rest }) =>
  html`<button type="button" ...${rest}>${icon && html`
    <${Icon} name=${icon} />`}<span>${children}</span></button>`;

export const IconButton = ({ icon, label, shortcut, class: kind = "", ...rest }) => html`
  <button type="button" class="plain square ${kind}" aria-label=${label}
    title=${shortcut ? `${label} (${shortcut})` : label} ...${rest}>
    <${Icon} name=${icon} />
  </button>`;

export const Choice = ({ names, chosen, choose }) => html`
  <div class="segments">
    ${names.map((name) => html`
      <${Button} aria-pressed=${name === chosen} onClick=${() => choose(name)}>${name}<//>`)}
  </div>`;

export const TextInput = ({ label, ...rest }) =>
  html`<input type="text" aria-label=${label} autocomplete="off" autocapitalize="off" spellcheck=${false}
    maxlength="200" ...${rest} />`;

export const Chip = ({ id }) => html`<span class="chip" style=${colourOf(id)}>${nameOf(findBox(id))}</span>`;

export const Words = ({ subject, predicate, object }) => html`
  <span class="words">
    <${Chip} id=${subject} /> <b>${predicate}</b> ${object && html`<${Chip} id=${object} />`}
  </span>`;

export const Panel = ({ id, title, aside, children }) => html`
  <section class="panel" id=${id} aria-label=${title}>
    <div class="heading"><h2>${title}</h2>${aside}</div>
    ${children}
  </section>`;

// An `onSubmit` that hands over the form's fields by name.
export const submitting = (action) => (event) => {
  event.preventDefault();
  action(Object.fromEntries(new FormData(event.target)), event.target);
};
