// The triplets that the user has called true or false, and a form for one that the model missed.

import { boxesInUse, keyOf, mark, nameOf } from "../scene.js";
import { Button, html, Icon, IconButton, Panel, submitting, TextInput, Words } from "./parts.js";

export function Marks({ scene }) {
  const boxes = boxesInUse(scene);
  return html`
    <${Panel} id="marks" title="Your marks">
      ${!scene.marks.length && html`
        <p class="hint">
          Mark triplets true or false, or add one that is missing. Then export them to teach the model.
        </p>`}
      <ul>
        ${scene.marks.map((one) => html`
          <li key=${keyOf(one)} class="item">
            <span class=${String(one.isTrue)} role="img" aria-label=${String(one.isTrue)}>
              <${Icon} name=${one.isTrue ? "tick" : "close"} />
            </span>
            <${Words} ...${one} />
            <${IconButton} icon="remove" label="Remove the mark" onClick=${() => mark(one, undefined)} />
          </li>`)}
      </ul>
      ${boxes.length > 1 && html`<${MissingTriplet} key=${scene.id} boxes=${boxes} />`}
    <//>`;
}

function MissingTriplet({ boxes }) {
  const choice = (name) => html`
    <select name=${name} aria-label="Its ${name}" required>
      <option value="">${name}</option>
      ${boxes.map((box) => html`<option key=${box.id} value=${box.id}>${nameOf(box)}</option>`)}
    </select>`;
  return html`
    <form class="missing" aria-label="A missing triplet" onInput=${checkEnds} onSubmit=${submitting(add)}>
      ${choice("subject")}
      <${TextInput} name="predicate" label="Its predicate" placeholder="predicate" list="predicates" required
        pattern=".*\\S.*" />
      ${choice("object")}
      <${Button} type="submit" icon="add">Add as true<//>
    </form>`;
}

function checkEnds({ currentTarget }) {
  const { subject, object } = currentTarget.elements;
  const areSame = object.value && object.value === subject.value;
  object.setCustomValidity(areSame ? "Choose two different boxes." : "");
}

function add(triplet, form) {
  mark({ ...triplet, predicate: triplet.predicate.trim() }, true);
  form.reset();
}
