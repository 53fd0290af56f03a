// Builds elements. Text always goes in as text, never as markup.

const COLOURS = ["#ffd43b", "#4dd4ff", "#ff8fab", "#8ce99a", "#c5a3ff", "#ffa94d", "#63e6d2", "#a5c8ff"];

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function svgElement(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function coloured(node, index) {
  node.style.setProperty("--colour", COLOURS[index % COLOURS.length]);
  return node;
}
