// Keeps each model's answer up to date with the scene and the question.
//
// A result is `{call, answer, milliseconds}` from the last call that worked,
// and `failure: {key, ...explanation}` if a later one didn't.

import { getAnswer, getCatalogue } from "./api.js";
import { attempt, explainRefusal } from "./problems.js";
import { callFor, chosenModels } from "./question.js";
import { boxesInUse, currentScene, keyOf } from "./scene.js";
import { state, update } from "./store.js";

const PAUSE_MS = 250;
let asked = "";
let timer = 0;
let inFlight = new AbortController();

export const connect = () =>
  attempt("Connecting", async () => {
    update({ catalogue: await getCatalogue() });
    askAgain();
  });

const wantedCalls = () =>
  currentScene() && boxesInUse(currentScene()).length ? chosenModels().map(callFor) : [];

// Asks once the user has paused, if anything that matters has changed.
export function askIfChanged() {
  const wanted = wantedCalls()
    .map(({ key }) => key)
    .join();
  if (wanted !== asked) askAfter(PAUSE_MS);
  asked = wanted;
}

export function askAgain() {
  for (const model of Object.keys(state.results)) record(model, { failure: null });
  askAfter(0);
}

function askAfter(milliseconds) {
  clearTimeout(timer);
  inFlight.abort();
  inFlight = new AbortController();
  timer = setTimeout(ask, milliseconds, inFlight.signal);
}

// One model after the other, so that neither's time includes waiting for its rival.
async function ask(signal) {
  let retryAfter = 0;
  for (const call of wantedCalls()) {
    const { key, model, request, image } = call;
    if (state.results[model.name]?.call?.key === key) continue;
    try {
      const reply = await getAnswer({ ...request, attention: model.has_attention }, image, signal);
      record(model.name, { call, ...reply, failure: null });
    } catch (problem) {
      if (signal.aborted) return;
      record(model.name, { failure: { key, ...explainRefusal(problem, call) } });
      if (problem.status === 429) retryAfter = problem.retryAfter || 1;
    }
  }
  if (retryAfter && !signal.aborted) askAfter(1000 * retryAfter);
}

function record(model, changes) {
  update({ results: { ...state.results, [model]: { ...state.results[model], ...changes } } });
}

// A model's last answer about the scene on show, with ids for boxes so that it follows their edits.
// `status` is "empty", "waiting", "failed" or "fresh".
export function outcomeOf(model) {
  const nothing = { model, rows: [], found: [], status: "empty" };
  const wanted = wantedCalls().find((call) => call.model === model);
  if (!wanted) return nothing;
  const { call, answer, milliseconds, failure } = state.results[model.name] ?? {};
  const status = call?.key === wanted.key ? "fresh" : failure?.key === wanted.key ? "failed" : "waiting";
  const outcome = { ...nothing, status, failure: status === "failed" ? failure : null };
  if (call?.scene.id !== wanted.scene.id) return outcome;
  return { ...outcome, call, answer, milliseconds, ...readAnswer(answer, call, wanted.boxes) };
}

function readAnswer(answer, call, present) {
  const idOf = (index) => call.boxes[index].id;
  const exists = (id) => present.some((box) => box.id === id);
  const triplets = answer.triplets
    .map((triplet) => ({
      ...triplet,
      subject: idOf(triplet.subject.index),
      object: idOf(triplet.object.index),
    }))
    .filter(({ subject, object }) => exists(subject) && exists(object));
  const attributes = (answer.attributes ?? [])
    .map(({ subject, attribute, score }) => ({
      subject: idOf(subject.index),
      predicate: `is ${attribute}`,
      score,
    }))
    .filter(({ subject }) => exists(subject));
  return {
    rows: [...triplets, ...attributes].map((row) => ({ ...row, key: keyOf(row) })),
    found: (answer.found ?? []).map(({ count, without }, place) => ({
      pattern: call.request.find[place],
      count,
      without: without.map(idOf).filter(exists),
    })),
  };
}

// The row that the user is pointing at, or else has pinned.
export function rowInFocus({ model, rows }) {
  const rowOf = (chosen) => rows.find(({ key }) => chosen?.model === model?.name && chosen?.key === key);
  return rowOf(state.pointed) ?? rowOf(state.pinned);
}
