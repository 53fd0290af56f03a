// Starts the page: the views, the saved work and the answers all follow the store.

import { askIfChanged, connect } from "./answers.js";
import { endStep } from "./history.js";
import { onKey } from "./keys.js";
import { openExample, openPhotos } from "./photos.js";
import { restore, save } from "./storage.js";
import { subscribe, update } from "./store.js";
import { h, render } from "./vendor/preact.js";
import { App } from "./views/app.js";

function onPaste(event) {
  const { files, types } = event.clipboardData;
  const isForAField = event.target.matches?.("input") && types.includes("text/plain");
  if (!isForAField) openPhotos([...files], "paste");
}

function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  update({ isDropping: event.type === "dragover" });
  if (event.type === "drop") openPhotos([...event.dataTransfer.files], "file");
}

if (!(await restore())) await openExample();
update({ past: [] });

subscribe(() => render(h(App), document.body));
subscribe(save);
subscribe(askIfChanged);

addEventListener("keydown", onKey);
addEventListener("focusout", (event) => event.target.matches?.("input") && endStep());
addEventListener("paste", onPaste);
for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, onDrag);

connect();
