// One model's answer as a list: what `find` found, the triplets, and the buttons that mark them.

import { askAgain, rowInFocus } from "../answers.js";
import { boxesInUse, currentScene, toggleMark, truthOf } from "../scene.js";
import { state, update } from "../store.js";
import { Alert } from "./alert.js";
import { Chip, classes, counted, html, Icon, IconButton, Words } from "./parts.js";

export function Answer({ outcome }) {
  const { model, status, failure, answer, rows, found } = outcome;
  const focus = rowInFocus(outcome);
  return html`
    <section class="answer ${status}" aria-label="Answer of ${model?.name ?? "the model"}"
      aria-busy=${status === "waiting"}>
      <div class="heading">
        <h2 title=${model?.description}>${model?.name ?? "Answer"}</h2>
        <${Status} ...${outcome} />
      </div>
      <div class="scroll">
        ${failure && html`<${Alert} ...${failure} retry=${askAgain} />`}
        <div class="result">
          ${found.map((entry) => html`<${Found} ...${entry} />`)}
          <ol onKeyDown=${moveThroughRows}>
            ${rows.map((row) => html`
              <${Row} key=${row.key} row=${row} model=${model} isInFocus=${row === focus} />`)}
          </ol>
          ${answer && html`<${Readings} ...${answer} />`}
          ${answer?.warnings.map(({ message }) => html`<p class="warning">${message}</p>`)}
        </div>
        ${!rows.length && !found.length && !failure && html`<p class="hint nothing">${whyEmpty(outcome)}</p>`}
      </div>
      <p class="hint footer">
        <${Icon} name="eye" />
        Point at a triplet to see ${model?.has_attention ? "where the model looked" : "its pair"}.
      </p>
    </section>`;
}

function Status({ status, answer, milliseconds }) {
  if (status === "waiting") return html`<span class="status">Working…</span>`;
  if (!answer) return null;
  if (status === "failed") return html`<span class="status stale">Old answer</span>`;
  const time = milliseconds < 10 ? milliseconds.toFixed(1) : Math.round(milliseconds);
  return (
    milliseconds > 0 && html`<span class="status" title="The time that the server took">${time} ms</span>`
  );
}

function whyEmpty({ model, status }) {
  if (!model) return "Waiting for the server.";
  if (boxesInUse(currentScene()).length < 2)
    return "Draw a box around each of two things, and see how they are related.";
  return status === "fresh" ? "No triplets for these boxes." : "";
}

function Readings({ labels, predicates }) {
  const changed = Object.entries({ ...labels, ...predicates }).filter(
    ([sent, read]) => read && read !== sent.toLowerCase(),
  );
  return (
    changed.length > 0 &&
    html`<p class="hint readings">Known as: ${changed.map((pair) => pair.join(" → ")).join(", ")}</p>`
  );
}

function Found({ pattern: { subject, predicate, object }, count, without }) {
  const chip = (id) =>
    html` <button class="bare" onClick=${() => update({ selected: id })}><${Chip} id=${id} /></button>`;
  return html`
    <div class="found">
      <p>
        <span>${subject ?? "anything"} <b>${predicate ?? "related to"}</b> ${object ?? "anything"}</span>
        <span class="status">${counted(count, "match", "matches")}</span>
      </p>
      ${without.length > 0 && html`
        <p class="without">Without a match:
          ${without.map(chip)}
        </p>`}
    </div>`;
}

function Row({ row, model, isInFocus }) {
  const chosen = { model: model.name, key: row.key };
  const isPinned = state.pinned?.model === chosen.model && state.pinned.key === chosen.key;
  const truth = truthOf(row);
  const point = () => update({ pointed: chosen });
  const leave = () => update({ pointed: null });

  function markByKey({ key, ctrlKey, metaKey }) {
    if (row.object && !ctrlKey && !metaKey && ["t", "f"].includes(key)) toggleMark(row, key === "t");
  }

  // Only a mouse and the keyboard point. A finger would never leave, so it pins.
  return html`
    <li class=${classes({ row: true, focus: isInFocus, wrong: truth === false })}
      style=${{ "--share": `${100 * row.score}%` }}
      onPointerEnter=${({ pointerType }) => pointerType === "mouse" && point()} onPointerLeave=${leave}
      onKeyDown=${markByKey}>
      <button class="bare" aria-pressed=${isPinned}
        onClick=${() => update({ pinned: isPinned ? null : chosen })}
        onFocus=${({ target }) => target.matches(":focus-visible") && point()} onBlur=${leave}>
        <${Words} subject=${row.subject} predicate=${row.predicate} object=${row.object} />
        <span class="score">${row.score.toFixed(2)}</span>
      </button>
      ${row.object && html`
        <${IconButton} icon="tick" label="True" shortcut="T" class="true" aria-pressed=${truth === true}
          onClick=${() => toggleMark(row, true)} />
        <${IconButton} icon="close" label="False" shortcut="F" class="false" aria-pressed=${truth === false}
          onClick=${() => toggleMark(row, false)} />`}
    </li>`;
}

function moveThroughRows(event) {
  const sibling = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!sibling) return;
  event.preventDefault();
  event.target.closest("li")[sibling]?.querySelector("button").focus();
}
