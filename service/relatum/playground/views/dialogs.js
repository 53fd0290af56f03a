// The modal dialogs: the API key, the shortcuts, and the frame around the exports.

import { connect } from "../answers.js";
import { useKey } from "../api.js";
import { SHORTCUTS } from "../keys.js";
import { explain } from "../problems.js";
import { state, update } from "../store.js";
import { Component } from "../vendor/preact.js";
import { Export } from "./export.js";
import { Button, html, IconButton, submitting } from "./parts.js";

const KEY_NAMES = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };
// Those that `keys.js` doesn't list, since they have a modifier or belong to a row.
const OTHER_SHORTCUTS = [
  [["Ctrl+Z", "Ctrl+Shift+Z"], "Undo, redo"],
  [["Ctrl+wheel"], "Zoom at the pointer; the wheel alone then pans"],
  [["ArrowUp", "ArrowDown"], "In the answer: go from triplet to triplet"],
  [["t", "f"], "In the answer: mark a triplet true or false"],
];

export function Dialogs() {
  if (!state.dialog) return null;
  const [title, Body] = { key: ["API key", KeyForm], help: ["Shortcuts", Help], export: ["Export", Export] }[
    state.dialog
  ];
  return html`<${Dialog} key=${state.dialog} title=${title}><${Body} /><//>`;
}

class Dialog extends Component {
  // The browser's `close` event may come a frame late, after the next key has been pressed.
  #close = () => {
    if (!this.base) return;
    this.base.close();
    update({ dialog: null });
  };

  componentDidMount() {
    this.base.showModal();
  }

  render({ title, children }) {
    return html`
      <dialog class=${state.dialog} aria-label=${title} onCancel=${this.#close} onClose=${this.#close}>
        <div class="heading">
          <h2>${title}</h2>
          <${IconButton} icon="close" label="Close" onClick=${this.#close} />
        </div>
        ${children}
      </dialog>`;
  }
}

class KeyForm extends Component {
  // Once the key is right, whatever it held up goes ahead.
  #submit = async ({ key }) => {
    try {
      await useKey(key.trim());
    } catch (problem) {
      return this.setState({
        fault: problem.status === 401 ? "That key is wrong." : `${explain(problem).title}.`,
      });
    }
    const { notice } = state;
    update({ dialog: null, notice: null });
    await connect();
    if (notice?.needsKey) notice.retry();
  };

  render(_, { fault }) {
    return html`
      <form onSubmit=${submitting(this.#submit)}>
        <p class="hint">The key that the server was started with. The page forgets it when you leave.</p>
        <div class="line">
          <input name="key" type="password" aria-label="Key" autocomplete="off" autofocus required
            aria-invalid=${Boolean(fault)}
            onInput=${() => this.setState({ fault: null })} />
          <${Button} type="submit" class="primary">Use key<//>
        </div>
        <p class="false" role="alert">${fault}</p>
      </form>`;
  }
}

const Help = () => html`
  <dl>
    ${[...SHORTCUTS, ...OTHER_SHORTCUTS].map(([keys, meaning]) => html`
      <dt>${keys.map((key) => html`<kbd>${KEY_NAMES[key] ?? key}</kbd>`)}</dt>
      <dd>${meaning}</dd>`)}
  </dl>`;
