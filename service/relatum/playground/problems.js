// Says what went wrong, in the page's words.

import { hasKey } from "./api.js";
import { update } from "./store.js";

const TITLES = {
  0: "The server can't be reached",
  408: "The upload stalled",
  413: "The photo is too large",
  422: "The server refused this",
  429: "The server is busy",
  503: "The server is unavailable",
  504: "The server ran out of time",
};

// Gives `{title, detail}`, with `needsKey`, or `isFinal` where the same call would fail again.
export function explain({ status, message }) {
  if (status === 401) {
    const title = hasKey() ? "The API key is wrong" : "This server needs an API key";
    return { title, detail: "It is the one that the server was started with.", needsKey: true };
  }
  const title = TITLES[status] ?? (status ? "The server failed" : "Something went wrong");
  const detail = status === 429 ? "Its queue is full. Try again in a moment." : message;
  return { title, detail, isFinal: status === 413 || status === 422 };
}

// The same, for a model that refused a scene. `box` is the id of the box at fault.
export function explainRefusal(problem, { model, boxes, request }) {
  const { field = "" } = problem;
  const box = boxes[field.match(/^objects\[(\d+)\]/)?.[1]];
  if (box && field.endsWith(".label") && !box.label.trim()) {
    const detail = "It scores a pair by its two labels, and one box has none.";
    return { title: `${model.name} needs a label on every box`, detail, box: box.id, isFinal: true };
  }
  const place = field.match(/^(?:predicates\[(\d+)\]|find\[(\d+)\]\.predicate)$/);
  const phrase = place && (request.predicates?.[place[1]] ?? request.find?.[place[2]].predicate);
  if (phrase && problem.message.includes("has no predicate")) {
    const detail = `It knows only the ${model.predicates.length} that it was trained on.`;
    const advice = problem.message.match(/(Did you mean|The model 'cat-open').*/s)?.[0] ?? "";
    return {
      title: `${model.name} doesn't know the predicate “${phrase}”`,
      detail: `${detail} ${advice}`,
      isFinal: true,
    };
  }
  return { ...explain(problem), box: box?.id };
}

// Runs something that the user asked for. The page says `task` meanwhile, and offers a retry if it fails.
export async function attempt(task, action) {
  update({ task });
  try {
    await action();
  } catch (problem) {
    const { title, ...rest } = explain(problem);
    const retry = () => {
      update({ notice: null });
      return attempt(task, action);
    };
    update({ notice: { ...rest, title: `${task}: ${title[0].toLowerCase()}${title.slice(1)}`, retry } });
  } finally {
    update({ task: null });
  }
}
