// Turns the scene and the question into a request for each chosen model.

import { edit } from "./history.js";
import { uploadOf } from "./photos.js";
import { boxesInUse, currentScene } from "./scene.js";
import { state } from "./store.js";

export const MOST_TRIPLETS = 30;

export function editQuestion(changes, step) {
  edit({ question: { ...state.work.question, ...changes } }, step);
}

export const phrasesIn = (text) =>
  text
    .split(",")
    .map((phrase) => phrase.trim())
    .filter(Boolean);

// One model, or two to compare. None until the server has listed them.
export function chosenModels() {
  const named = (name) => state.catalogue?.models.find((model) => model.name === name);
  const { model, rival } = state.work.question;
  return [...new Set([named(model) ?? named(state.catalogue?.default), named(rival)])].filter(Boolean);
}

// All that one call needs. Two calls with the same `key` get the same answer.
export function callFor(model) {
  const scene = currentScene();
  const boxes = boxesInUse(scene);
  const { question } = state.work;
  const request = {
    model: model.name,
    image_size: scene.size,
    objects: boxes.map(({ label, xyxy, score }) => ({ label: label.trim() || undefined, box: xyxy, score })),
    ...(question.mode === "Find" ? finding(question) : describing(question)),
    distinct: question.distinct ? undefined : false,
    attributes: (question.attributes && model.attributes.length > 0) || undefined,
  };
  const image = model.needs_image || request.attributes ? uploadOf(scene) : null;
  return {
    key: JSON.stringify([scene.id, boxes.map(({ id }) => id), request]),
    scene,
    model,
    boxes,
    request,
    image,
  };
}

function describing({ predicates, topK, perPair, specificity }) {
  const phrases = phrasesIn(predicates);
  return {
    predicates: phrases.length ? phrases : undefined,
    top_k: topK,
    predicates_per_pair: perPair > 1 ? perPair : undefined,
    specificity: specificity || undefined,
  };
}

function finding({ patterns, minScore }) {
  const filledIn = (pattern) =>
    Object.entries(pattern).filter(([, text]) => !["", "*"].includes(text.trim()));
  return {
    find: patterns.map((pattern) =>
      Object.fromEntries(filledIn(pattern).map(([part, text]) => [part, text.trim()])),
    ),
    top_k: MOST_TRIPLETS,
    min_score: minScore === "" ? undefined : Number(minScore),
  };
}
