// Changes to the user's work, each of which can be undone.

import { state, update } from "./store.js";

const MOST_STEPS = 500;
let openStep = null;

// Edits in a row that name the same `step` are undone together, as a drag or a word should be.
export function edit(changes, step = null) {
  const past = step && step === openStep ? state.past : [...state.past, state.work];
  openStep = step;
  update({ work: { ...state.work, ...changes }, past: past.slice(-MOST_STEPS), future: [] });
}

export function endStep() {
  openStep = null;
}

// Takes back a step that is still open, and leaves nothing to redo.
export function abandon(step) {
  if (step !== openStep) return;
  undo();
  update({ future: [] });
}

export const undo = () => travel("past", "future");
export const redo = () => travel("future", "past");

function travel(from, to) {
  if (!state[from].length) return;
  endStep();
  update({ work: state[from].at(-1), [from]: state[from].slice(0, -1), [to]: [...state[to], state.work] });
}
