// Holds the page's state, and asks the server again whenever it changes.

import { listAnswer } from "./answer.js";
import { asCurl, getModels, getRelationships, useKey } from "./api.js";
import { Boxes } from "./boxes.js";
import { byId, element } from "./dom.js";
import { drawTriplets } from "./overlay.js";

const LEAST_DETECTION = 0.7;
const boxes = new Boxes(askSoon);
let catalogue = null;
let file = null;
let answer = null;
let timer = 0;
let inFlight = new AbortController();

// Wraps an action so that its failure is shown in words.
const reporting = (action) => async (event) => {
  byId("error").hidden = true;
  try {
    await action(event);
  } catch (error) {
    if (error.name === "AbortError") return;
    Object.assign(byId("error"), { textContent: error.message, hidden: false });
    show(null);
    if (error.status === 401) {
      byId("key-panel").open = true;
      byId("key").focus();
    }
  }
};

const chosenModel = () => catalogue?.models.find(({ name }) => name === byId("model").value);

function request() {
  const model = chosenModel();
  return {
    objects: boxes.objects.map((item) => ({ ...item, label: item.label.trim() ? item.label : "object" })),
    model: model?.name,
    top_k: Number(byId("top-k").value) || 5,
    specificity: Number(byId("specificity").value),
    attention: model?.has_attention || undefined,
    attributes: (byId("attributes").checked && model?.attributes.length > 0) || undefined,
  };
}

function show(latest, status = "") {
  answer = latest;
  byId("status").textContent = status;
  listAnswer(answer);
  drawTriplets(answer);
  if (answer) boxes.showReadings(answer.labels);
}

function askSoon() {
  cancel();
  drawTriplets((answer = null));
  byId("triplets").classList.add("stale");
  byId("attributes").disabled = !chosenModel()?.attributes.length;
  byId("curl").hidden = true;
  timer = setTimeout(reporting(ask), 250);
}

function cancel() {
  clearTimeout(timer);
  inFlight.abort();
  inFlight = new AbortController();
}

async function ask() {
  if (!catalogue) await loadModels();
  if (!boxes.objects.length) return show(null);
  byId("status").textContent = "Ranking…";
  const start = performance.now();
  const latest = await getRelationships(file, request(), inFlight.signal);
  show(latest, `${latest.model}, ${Math.round(performance.now() - start)} ms`);
}

async function detect() {
  cancel();
  byId("status").textContent = "Detecting…";
  const found = await getRelationships(file, { model: chosenModel()?.name, pairs: [] }, inFlight.signal);
  const sure = found.objects.filter(({ score }) => score >= LEAST_DETECTION);
  if (!sure.length) throw new Error("The detector is sure of nothing in this photo. Draw the boxes.");
  boxes.replace(sure.map(({ label, box, score }) => ({ label, box: box.map(Math.round), score })));
}

async function open(chosen, objects = []) {
  if (!chosen) return;
  const [photo, image] = [byId("photo"), new Image()];
  image.src = URL.createObjectURL(chosen);
  await image.decode().catch(() => {
    throw new Error(`This browser cannot show ${chosen.name}. Try a JPEG, PNG or WebP photo.`);
  });
  URL.revokeObjectURL(photo.src);
  [photo.src, file] = [image.src, chosen];
  byId("stage").style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
  for (const id of ["stage", "hint", "empty"]) byId(id).hidden = id === "empty";
  for (const id of ["add", "detect", "copy"]) byId(id).disabled = false;
  boxes.replace(objects, [image.naturalWidth, image.naturalHeight]);
}

async function openExample() {
  const [photo, scene] = await Promise.all(["jpg", "json"].map((type) => fetch(`playground/example.${type}`)));
  await open(new File([await photo.blob()], "astronaut.jpg"), (await scene.json()).objects);
}

async function loadModels() {
  catalogue = await getModels();
  const option = ({ name, description }) => element("option", { title: description }, name);
  byId("model").replaceChildren(...catalogue.models.map(option));
  byId("model").value = catalogue.default;
}

async function copyCall() {
  const curl = Object.assign(byId("curl"), { textContent: asCurl(file, request()), hidden: false });
  getSelection().selectAllChildren(curl); // Without HTTPS there is no clipboard to write to.
  await navigator.clipboard?.writeText(curl.textContent).then(
    () => (byId("status").textContent = "Copied"),
    () => {},
  );
}

async function submitKey() {
  useKey(byId("key").value);
  await loadModels();
  byId("key-panel").open = false;
  askSoon();
}

byId("open").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", reporting(({ target }) => open(target.files[0])));
byId("example").addEventListener("click", reporting(openExample));
byId("add").addEventListener("click", () => boxes.add());
byId("detect").addEventListener("click", reporting(detect));
byId("copy").addEventListener("click", reporting(copyCall));
byId("options").addEventListener("input", askSoon);
byId("key-form").addEventListener("submit", reporting(submitKey));
addEventListener("paste", reporting((event) => open(event.clipboardData.files[0])));
addEventListener("drop", reporting((event) => open(event.dataTransfer.files[0])));
for (const type of ["submit", "dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
  });
}
new ResizeObserver(() => drawTriplets(answer)).observe(byId("stage"));
reporting(loadModels)();
