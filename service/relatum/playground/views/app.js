// The page's frame: the header, the photos, and a pane for each chosen model.

import { outcomeOf } from "../answers.js";
import { redo, undo } from "../history.js";
import { toggleDrawing, toggleLabels } from "../keys.js";
import { openExample, openPhotos, removeScene, showScene } from "../photos.js";
import { chosenModels } from "../question.js";
import { currentScene } from "../scene.js";
import { state, update } from "../store.js";
import { MOST_ZOOM, zoomIn, zoomOut, zoomToFit } from "../zoom.js";
import { Alert } from "./alert.js";
import { Answer } from "./answer.js";
import { Dialogs } from "./dialogs.js";
import { Marks } from "./marks.js";
import { Objects } from "./objects.js";
import { Button, classes, html, Icon, IconButton } from "./parts.js";
import { Question } from "./question.js";
import { Stage } from "./stage.js";

const choosePhotos = () => document.getElementById("file").click();
const opening = (dialog) => () => update({ dialog });

function onPhotosChosen({ target }) {
  openPhotos([...target.files], "file");
  target.value = ""; // Or choosing the same file again would be no change.
}

export function App() {
  const scene = currentScene();
  return html`
    <${Header} scene=${scene} />
    <main class=${classes({ dropping: state.isDropping })}>
      ${scene ? html`<${Workspace} scene=${scene} />` : html`<${Welcome} />`}
      <aside>
        <${Question} />
        ${scene && html`<${Objects} scene=${scene} /><${Marks} scene=${scene} />`}
      </aside>
    </main>
    <div class="toasts">
      <p class="task" role="status">${state.task && `${state.task}…`}</p>
      ${state.notice && html`<${Alert} ...${state.notice} dismiss=${() => update({ notice: null })} />`}
    </div>
    <${Dialogs} />
    <input id="file" type="file" accept="image/*,.heic,.heif,.tif,.tiff,.avif" multiple hidden
      onChange=${onPhotosChosen} />`;
}

const Header = ({ scene }) => html`
  <header>
    <h1><img src="playground/icon.svg" alt="" />Relatum <span class="wide">playground</span></h1>
    <a class="wide" href="docs">API</a>
    <${IconButton} icon="help" label="Shortcuts" shortcut="?" class="wide" onClick=${opening("help")} />
    <${IconButton} icon="key" label="Set the API key" onClick=${opening("key")} />
    <${Button} icon="photo" onClick=${choosePhotos}>Open<//>
    <${Button} icon="download" class="primary" disabled=${!scene} onClick=${opening("export")}>Export<//>
  </header>`;

const Welcome = () => html`
  <div class="workspace welcome">
    <${Icon} name="photo" />
    <h2>Drop or paste a photo</h2>
    <p class="hint">Box the things in it, and see how they are related.</p>
    <div class="line">
      <${Button} class="primary" onClick=${choosePhotos}>Choose photos<//>
      <${Button} onClick=${openExample}>Use the example<//>
      ${state.past.length > 0 && html`<${Button} icon="undo" onClick=${undo}>Undo<//>`}
    </div>
  </div>`;

function Workspace({ scene }) {
  const [first, ...others] = chosenModels();
  return html`
    <div class="workspace">
      <${Toolbar} />
      <div class=${classes({ panes: true, comparing: others.length })}>
        ${[first, ...others].map(outcomeOf).map((outcome, place) => html`
          <div class="pane">
            <${Stage} scene=${scene} outcome=${outcome} isFirst=${place === 0} />
            <${Answer} outcome=${outcome} />
          </div>`)}
      </div>
      <${Photos} />
    </div>`;
}

function Toolbar() {
  const { zoom } = state.view;
  return html`
    <div class="toolbar">
      <${Button} icon="box" title="Draw a box (B)" aria-pressed=${state.isDrawing}
        onClick=${toggleDrawing}>Draw<//>
      <${IconButton} icon="undo" label="Undo" shortcut="Ctrl+Z" disabled=${!state.past.length}
        onClick=${undo} />
      <${IconButton} icon="redo" label="Redo" shortcut="Ctrl+Shift+Z" disabled=${!state.future.length}
        onClick=${redo} />
      <p class="hint"><span class="wide">Drag to draw a box. Click one to move or resize it.</span></p>
      <${IconButton} icon="label" label="Hide labels" shortcut="L" aria-pressed=${!state.showsLabels}
        onClick=${toggleLabels} />
      <${IconButton} icon="minus" label="Zoom out" shortcut="-" disabled=${zoom === 1} onClick=${zoomOut} />
      <${Button} id="zoom" class="plain" title="Fit the photo (0)"
        onClick=${zoomToFit}>${Math.round(100 * zoom)}%<//>
      <${IconButton} icon="add" label="Zoom in" shortcut="+" disabled=${zoom === MOST_ZOOM} onClick=${zoomIn} />
    </div>`;
}

const Photos = () => html`
  <nav class="photos" aria-label="Photos">
    <div class="strip">
      ${state.work.scenes.map(({ id, name, marks }) => html`
        <button key=${id} class="thumbnail" title=${name} aria-current=${id === state.work.current}
          onClick=${() => showScene(id)}>
          <img src=${state.photos.get(id).url} alt=${name} draggable=${false} />
          ${marks.length > 0 && html`<span class="badge">${marks.length}</span>`}
        </button>`)}
      <${IconButton} icon="add" label="Add photos" shortcut="O" class="thumbnail" onClick=${choosePhotos} />
    </div>
    <${Button} class="plain" onClick=${openExample}>Example<//>
    <${IconButton} icon="remove" label="Remove this photo" onClick=${removeScene} />
  </nav>`;
