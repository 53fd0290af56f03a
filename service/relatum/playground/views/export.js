// The ways to take the work away: as code, as files, and as scenes to teach with.

import { outcomeOf } from "../answers.js";
import { downloadJson, downloadPicture, downloadScenes, markedScenes, STAND_IN_LABEL } from "../downloads.js";
import { explain } from "../problems.js";
import { callFor, chosenModels } from "../question.js";
import { boxesInUse } from "../scene.js";
import { asCurl, asPython } from "../snippets.js";
import { Component } from "../vendor/preact.js";
import { Alert } from "./alert.js";
import { Button, Choice, counted, html } from "./parts.js";

const LANGUAGES = { curl: asCurl, Python: asPython };

export class Export extends Component {
  state = { language: "curl" };

  // The page's own notices lie behind the dialog, so a failure is shown in it.
  #run = async (action) => {
    this.setState({ failure: null });
    await action().catch((problem) =>
      this.setState({ failure: { ...explain(problem), retry: () => this.#run(action) } }),
    );
  };

  render(_, { name, language, failure }) {
    const models = chosenModels();
    const model = models.find((one) => one.name === name) ?? models[0];
    return html`
      ${failure && html`<${Alert} ...${failure} />`}
      ${models.length > 1 && html`
        <${Choice} names=${models.map((one) => one.name)} chosen=${model.name}
          choose=${(name) => this.setState({ name })} />`}
      ${model && html`
        <${Files} call=${callFor(model)} outcome=${outcomeOf(model)} run=${this.#run} />
        <${Snippet} key=${language + callFor(model).key} call=${callFor(model)} language=${language}
          choose=${(language) => this.setState({ language })} />`}
      <${Scenes} run=${this.#run} />`;
  }
}

const Files = ({ call, outcome, run }) => html`
  <h3>Files</h3>
  <div class="line wrap">
    <${Button} icon="download" disabled=${outcome.status !== "fresh"}
      onClick=${() => downloadJson(call, "answer", outcome.answer)}>Answer as JSON<//>
    <${Button} icon="download" onClick=${() => downloadJson(call, "request", call.request)}>Request as JSON<//>
    <${Button} icon="download" onClick=${() => run(() => downloadPicture(call))}>Picture as PNG<//>
  </div>`;

class Snippet extends Component {
  #block = null;

  async componentDidMount() {
    this.setState({ text: await LANGUAGES[this.props.language](this.props.call) });
  }

  #copy = async () => {
    try {
      await navigator.clipboard.writeText(this.state.text);
    } catch {
      getSelection().selectAllChildren(this.#block); // Without HTTPS, only a selection can be copied.
      if (!document.execCommand("copy")) return;
    }
    this.setState({ isCopied: true });
  };

  render({ call: { scene, image }, language, choose }, { text, isCopied }) {
    return html`
      <h3>Code</h3>
      <div class="heading">
        <${Choice} names=${Object.keys(LANGUAGES)} chosen=${language} choose=${choose} />
        <${Button} icon=${isCopied && "tick"} disabled=${!text}
          onClick=${this.#copy}>${isCopied ? "Copied" : "Copy"}<//>
      </div>
      <pre tabindex="0" ref=${(block) => (this.#block = block ?? this.#block)}>${text}</pre>
      ${image && scene.origin === "file" && html`
        <p class="hint">Run it in the folder that holds <code>${scene.name}</code>.</p>`}
      ${image && scene.origin === "paste" && html`
        <p class="hint">A pasted photo has no file, so the code holds it.</p>`}`;
  }
}

function Scenes({ run }) {
  const scenes = markedScenes();
  const marks = scenes.flatMap((scene) => scene.marks).length;
  const unlabelled = scenes.flatMap(boxesInUse).filter(({ label }) => !label.trim()).length;
  return html`
    <h3>Scenes to teach with</h3>
    <div class="line wrap">
      <${Button} icon="download" disabled=${!marks} onClick=${() => run(downloadScenes)}>Scenes as ZIP<//>
      <p class="hint">
        ${marks ? `${counted(marks, "mark")} on ${counted(scenes.length, "photo")}` : "Mark a triplet first."}
      </p>
    </div>
    ${unlabelled > 0 && html`
      <p class="warning">
        ${counted(unlabelled, "box", "boxes")} with no label will be called “${STAND_IN_LABEL}”.
      </p>`}
    <p class="hint">
      Unzip it, and run <code>relatum-export teach scenes.jsonl --name mine --out mine</code>.
    </p>`;
}
