// The photo, with its boxes and one model's answer drawn over it.

import { rowInFocus } from "../answers.js";
import { minus, overlap, sizeOf } from "../geometry.js";
import { listenForGestures } from "../gestures.js";
import { focusStage } from "../keys.js";
import { arc, Placer } from "../placement.js";
import { boxesInUse, findBox, isDetected, mendBox, nameOf, truthOf } from "../scene.js";
import { state, update } from "../store.js";
import { Component } from "../vendor/preact.js";
import { projection } from "../zoom.js";
import { attentionVeil } from "./attention.js";
import { classes, colourOf, html, TextInput } from "./parts.js";

const CORNERS = { nw: [0, 1], ne: [2, 1], sw: [0, 3], se: [2, 3] };
// With more boxes than this, only those in the answer are labelled.
const MOST_LABELS = 8;
// A triplet with less than this share of the best score is drawn only when it is pointed at.
const WEAKEST_ARROW = 0.15;

function at(box) {
  const [width, height] = sizeOf(box);
  return { left: `${box[0]}px`, top: `${box[1]}px`, width: `${width}px`, height: `${height}px` };
}

export class Stage extends Component {
  #room = [1, 1];
  #project = () => projection(this.props.scene.size, this.#room);
  #observer = new ResizeObserver(([{ contentRect }]) => {
    this.#room = [contentRect.width, contentRect.height].map((length) => length || 1);
    this.forceUpdate();
  });

  componentDidMount() {
    this.#observer.observe(this.base);
    listenForGestures(this.base, this.#project);
  }

  componentWillUnmount() {
    this.#observer.disconnect();
  }

  render({ scene, outcome, isFirst }) {
    const { toStage, room } = this.#project();
    const frame = at(toStage([0, 0, ...scene.size]));
    const focus = rowInFocus(outcome);
    const named = isFirst && findBox(state.naming);
    const look = {
      stage: true,
      drawing: state.isDrawing,
      zoomed: state.view.zoom > 1,
      old: outcome.status !== "fresh",
    };
    return html`
      <div class=${classes(look)} tabindex="0" role="application"
        aria-label="The photo and its boxes. Press ? for shortcuts.">
        <img class="photo" src=${state.photos.get(scene.id).url} alt="" style=${frame} />
        ${focus?.attention && html`
          <img class="attention" src=${attentionVeil(focus.attention, scene.size)} alt="" style=${frame} />`}
        <${Overlay} scene=${scene} outcome=${outcome} focus=${focus} toStage=${toStage} room=${room} />
        ${named && html`<${LabelField} key=${named.id} box=${named} corner=${toStage(named.xyxy)} />`}
      </div>`;
  }
}

function Overlay(props) {
  const { room, toStage } = props;
  const placer = new Placer(room);
  const isInView = ({ xyxy }) => overlap(toStage(xyxy), [0, 0, ...room]) > 0;
  // The labels choose their spots before the captions do.
  return [boxesOf(props, placer, isInView), arrowsOf(props, placer, isInView)];
}

function boxesOf({ scene, outcome, focus, toStage }, placer, isInView) {
  const inUse = boxesInUse(scene);
  const lacking = outcome.found.flatMap(({ without }) => without);
  // A box below the threshold shows only while it is selected in the list.
  const shown = scene.boxes.filter(
    (box) => (inUse.includes(box) || box.id === state.selected) && isInView(box),
  );
  return shown.map((box) => {
    const { id } = box;
    const isIn = ({ subject, object }) => id === subject || id === object;
    const look = {
      selected: id === state.selected,
      detected: isDetected(box),
      lacking: lacking.includes(id),
      faded: focus && !isIn(focus),
    };
    const matters = inUse.length <= MOST_LABELS || look.lacking || outcome.rows.some(isIn);
    const text = look.lacking ? `${nameOf(box)} · no match` : nameOf(box);
    const place = toStage(box.xyxy);
    const spot = (look.selected || (state.showsLabels && matters)) && placer.label(text, place);
    return html`<${Box} key=${id} id=${id} look=${look} place=${place} text=${text} spot=${spot} />`;
  });
}

// One arrow to a pair: the triplet in focus alone, or else each pair's best.
function arrowsOf({ outcome: { rows, found }, focus, toStage }, placer, isInView) {
  const isStrong = ({ score }) => found.length > 0 || score >= WEAKEST_ARROW * rows[0].score;
  const candidates = focus ? [focus] : state.showsLabels ? rows : [];
  const drawn = candidates.filter((row) => row.object && (focus || (truthOf(row) ?? isStrong(row))));
  return drawn.map((row) => {
    const ends = [row.subject, row.object].map(findBox);
    const best = drawn.find(({ subject, object }) => subject === row.subject && object === row.object);
    if (row !== best || !ends.some(isInView)) return null;
    const pointAt = arc(...ends.map(({ xyxy }) => toStage(xyxy)));
    const spot = placer.caption(row.predicate, pointAt);
    return html`<${Arrow} key=${row.key} row=${row} pointAt=${pointAt} spot=${spot} />`;
  });
}

const Box = ({ id, look, place, text, spot }) => html`
  <div class="object ${classes(look)}" data-box=${id} style=${colourOf(id)}>
    <div class="box" style=${at(place)}>
      ${look.selected && Object.entries(CORNERS).map(([name, edges]) => html`
        <i class="handle ${name}" data-corner=${edges.join()} />`)}
    </div>
    ${spot && html`<span class="tag" style=${at(spot)}>${text}</span>`}
  </div>`;

function Arrow({ row, pointAt, spot }) {
  const points = Array.from({ length: 21 }, (_, step) => pointAt(step / 20));
  const [dx, dy] = minus(points[20], points[18]);
  return html`
    <div class="arrow" style=${colourOf(row.subject)} aria-hidden="true">
      <svg>
        <path d="M${points.join("L")}" />
        <circle cx=${points[0][0]} cy=${points[0][1]} r="3.5" />
        <polygon points="4,0 -8,5.5 -8,-5.5" style=${colourOf(row.object)}
          transform="translate(${points[20].join()}) rotate(${(Math.atan2(dy, dx) * 180) / Math.PI})" />
      </svg>
      <span class="caption" style=${at(spot)}>${row.predicate}</span>
    </div>`;
}

class LabelField extends Component {
  componentDidMount() {
    this.base.focus();
    this.base.select();
  }

  render({ box: { id, label }, corner: [left, top] }) {
    return html`
      <${TextInput} class="naming" label="Label" placeholder="What is this?" value=${label} enterkeyhint="done"
        style=${{ ...colourOf(id), "--left": `${left}px`, "--top": `${top}px` }}
        onInput=${({ target }) => mendBox(id, { label: target.value }, `label ${id}`)}
        onKeyDown=${leaveOnEnter}
        onBlur=${() => state.naming === id && update({ naming: null })} />`;
  }
}

function leaveOnEnter(event) {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  focusStage();
}
