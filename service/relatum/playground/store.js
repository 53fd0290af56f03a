// All that the page knows. Every change goes through `update`.

export const WHOLE_PHOTO = { zoom: 1, centre: [0.5, 0.5] };
export const BLANK_PATTERN = { subject: "", predicate: "", object: "" };

export const state = {
  // What the user made. It is never changed in place, so that `history.js` can keep old copies.
  work: {
    scenes: [],
    current: null,
    question: {
      mode: "Describe",
      predicates: "",
      patterns: [BLANK_PATTERN],
      model: "",
      rival: "",
      topK: 6,
      perPair: 1,
      specificity: 0,
      minScore: "",
      distinct: true,
      attributes: false,
    },
  },
  past: [],
  future: [],
  photos: new Map(), // By the id of their scene.

  // What the server said.
  catalogue: null,
  results: {}, // By model.
  task: null, // What the page is waiting for, in words.
  notice: null, // `{title, detail, retry}`

  // What the user is looking at.
  view: WHOLE_PHOTO,
  showsLabels: true,
  isDrawing: false,
  isDropping: false,
  selected: null, // A box's id.
  naming: null, // The id of the box whose label is being typed on the photo.
  pointed: null, // `{model, key}` of a row of an answer.
  pinned: null,
  dialog: null,
};

const listeners = [];
let isAnnounced = true;

export const subscribe = (listener) => listeners.push(listener);

// Listeners hear once of all the changes that one event made.
export function update(changes = {}) {
  Object.assign(state, changes);
  if (!isAnnounced) return;
  isAnnounced = false;
  queueMicrotask(() => {
    isAnnounced = true;
    for (const listener of listeners) listener();
  });
}
