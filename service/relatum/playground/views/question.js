// What to ask, and of which models.

import { clamp } from "../geometry.js";
import { chosenModels, editQuestion, MOST_TRIPLETS } from "../question.js";
import { currentScene } from "../scene.js";
import { BLANK_PATTERN, state } from "../store.js";
import { Choice, html, IconButton, Panel, TextInput } from "./parts.js";

const MOST_PER_PAIR = 10;

// An `onInput` that puts a field's value in the question.
const setting =
  (name, read = ({ value }) => value) =>
  ({ target }) =>
    editQuestion({ [name]: read(target) }, name);

export function Question() {
  const { question } = state.work;
  const models = chosenModels();
  const labels =
    currentScene()
      ?.boxes.map(({ label }) => label.trim())
      .filter(Boolean) ?? [];
  const modes = html`
    <${Choice} names=${["Describe", "Find"]} chosen=${question.mode}
      choose=${(mode) => editQuestion({ mode })} />`;
  return html`
    <${Panel} id="question" title="Question" aside=${modes}>
      ${question.mode === "Find" ? html`
        <${Patterns} ...${question} />` : html`<${Predicates} ...${question} />`}
      <${Models} models=${models} />
      <${Options} question=${question} hasAttributes=${models.some(({ attributes }) => attributes.length)} />
      <${Suggestions} id="labels" words=${labels} />
      <${Suggestions} id="predicates" words=${models[0]?.predicates ?? []} />
    <//>`;
}

const Suggestions = ({ id, words }) =>
  html`<datalist id=${id}>${[...new Set(words)].map((word) => html`<option value=${word} />`)}</datalist>`;

const Predicates = ({ predicates }) => html`
  <${TextInput} label="Predicates" placeholder="wearing, holding, posing with" maxlength=${undefined}
    value=${predicates} onInput=${setting("predicates")} />
  <p class="hint">Type predicates, with commas between them, or leave it empty for the model's own.</p>`;

const Patterns = ({ patterns }) => html`
  ${patterns.map((_, place) => html`<${Pattern} patterns=${patterns} place=${place} />`)}
  <p class="hint">
    Such as <i>person, wear, helmet</i>, to see who does and who doesn't. A blank matches anything.
  </p>`;

function Pattern({ patterns, place }) {
  const [pattern, name] = [patterns[place], `pattern ${place + 1}`];
  const add = () => editQuestion({ patterns: [...patterns, BLANK_PATTERN] });
  const remove = () => editQuestion({ patterns: patterns.toSpliced(place, 1) });
  const write = (part, text) =>
    editQuestion({ patterns: patterns.with(place, { ...pattern, [part]: text }) }, `${part} of ${name}`);
  return html`
    <div class="line pattern">
      ${Object.entries(pattern).map(([part, text]) => html`
        <${TextInput} label="${part} of ${name}" placeholder=${part} value=${text}
          list=${part === "predicate" ? "predicates" : "labels"}
          onInput=${({ target }) => write(part, target.value)} />`)}
      ${place === 0
        ? html`<${IconButton} icon="add" label="Add a pattern" onClick=${add} />`
        : html`<${IconButton} icon="close" label="Remove ${name}" onClick=${remove} />`}
    </div>`;
}

function Models({ models: [model, rival] }) {
  const served = state.catalogue?.models ?? [];
  const option = ({ name, description }) => html`<option value=${name} title=${description}>${name}</option>`;
  // Choosing the rival as the model swaps the two.
  const choose = ({ target: { value } }) =>
    editQuestion({ model: value, rival: value === rival?.name ? model.name : (rival?.name ?? "") });
  return html`
    <div class="line">
      <label class="field">Model
        <select aria-label="Model" value=${model?.name} onChange=${choose}>${served.map(option)}</select>
      </label>
      <label class="field">Compare with
        <select aria-label="Compare with" value=${rival?.name ?? ""}
          onChange=${({ target }) => editQuestion({ rival: target.value })}>
          <option value="">none</option>
          ${served.filter((other) => other !== model).map(option)}
        </select>
      </label>
    </div>`;
}

function Options({ question, hasAttributes }) {
  const slider = (name, label, min, max, step) => html`
    <label class="option">${label}
      <input type="range" min=${min} max=${max} step=${step} value=${question[name]}
        onInput=${setting(name, (input) => input.valueAsNumber)} />
      <span class="score">${question[name]}</span>
    </label>`;
  const checkbox = (name, label, disabled) => html`
    <label class="option">${label}
      <input type="checkbox" checked=${question[name]} disabled=${disabled}
        onChange=${({ target }) => editQuestion({ [name]: target.checked })} />
    </label>`;
  const leastScore = ({ value }) => value && String(clamp(Number(value), 0, 1));
  return html`
    <details>
      <summary>Options</summary>
      ${
        question.mode === "Find"
          ? html`
          <label class="option">Least score
            <input key=${question.minScore} type="number" min="0" max="1" step="any" placeholder="the model's"
              defaultValue=${question.minScore} onChange=${setting("minScore", leastScore)} />
          </label>`
          : [
              slider("topK", "Triplets", 1, MOST_TRIPLETS, 1),
              slider("perPair", "For each pair", 1, MOST_PER_PAIR, 1),
              slider("specificity", "Specificity", 0, 1, 0.1),
            ]
      }
      ${checkbox("distinct", "Leave out restatements")}
      ${checkbox("attributes", "States and attributes", !hasAttributes)}
    </details>`;
}
