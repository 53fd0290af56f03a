// The scene's boxes as a list, and the detector's controls.

import { detect, LEAST_THRESHOLD } from "../detection.js";
import { addBoxInView } from "../keys.js";
import { phrasesIn } from "../question.js";
import { boxesInUse, editScene, isDetected, mendBox, removeBox } from "../scene.js";
import { state, update } from "../store.js";
import {
  Button,
  classes,
  colourOf,
  counted,
  html,
  IconButton,
  Panel,
  submitting,
  TextInput,
} from "./parts.js";

export function Objects({ scene }) {
  const inUse = boxesInUse(scene);
  const below = scene.boxes.filter((box) => !inUse.includes(box));
  const rows = (boxes) => html`
    <ul>
      ${boxes.map((box) => html`<${Row} key=${box.id} box=${box} number=${scene.boxes.indexOf(box) + 1} />`)}
    </ul>`;
  const add = html`<${IconButton} icon="add" label="Add a box" shortcut="N" onClick=${addBoxInView} />`;
  return html`
    <${Panel} id="objects" title="Objects" aside=${add}>
      <${Detector} scene=${scene} />
      ${inUse.length ? rows(inUse) : html`
        <p class="hint">No boxes yet. Choose Draw, and drag on the photo.</p>`}
      ${below.length > 0 && html`
        <details id="below">
          <summary>${counted(below.length, "more box", "more boxes")} below the threshold</summary>
          ${rows(below)}
        </details>`}
    <//>`;
}

function Detector({ scene }) {
  if (!state.catalogue) return null;
  if (!state.catalogue.detector)
    return html`<p class="hint">To detect them, start the server with <code>--detector</code>.</p>`;
  const setThreshold = ({ target }) => editScene(() => ({ threshold: target.valueAsNumber }), "threshold");
  return html`
    <form class="line" onSubmit=${submitting(({ labels }) => detect(phrasesIn(labels)))}>
      <${TextInput} name="labels" label="Labels to detect" placeholder="Everything, or: person, dog" />
      <${Button} id="detect" type="submit" title="Detect objects (D)" disabled=${state.task !== null}>Detect<//>
    </form>
    ${scene.boxes.some(isDetected) && html`
      <label class="option">Threshold
        <input type="range" min=${LEAST_THRESHOLD} max="1" step="0.05" value=${scene.threshold}
          onInput=${setThreshold} />
        <span class="score">${scene.threshold.toFixed(2)}</span>
      </label>`}`;
}

function Row({ box, number }) {
  const { id, label, score } = box;
  return html`
    <li class=${classes({ item: true, selected: id === state.selected })} style=${colourOf(id)}>
      <i class="swatch" />
      <${TextInput} class="plain" label="Label of box ${number}" placeholder="unlabelled" value=${label}
        onFocus=${() => update({ selected: id })}
        onInput=${({ target }) => mendBox(id, { label: target.value }, `label ${id}`)} />
      ${isDetected(box) && html`
        <span class="score" title="The detector's confidence">${score.toFixed(2)}</span>
        <${IconButton} icon="tick" label="Confirm box ${number}" onClick=${() => mendBox(id, {})} />`}
      <${IconButton} icon="remove" label="Remove box ${number}" onClick=${() => removeBox(id)} />
    </li>`;
}
