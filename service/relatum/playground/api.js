// Calls to the server. The key stays in this page's memory.

let key = "";

export const hasKey = () => key !== "";
export const urlOf = (path) => new URL(path, location.href).href;

// A call that failed. `status` is 0 where there was no reply.
export class Problem extends Error {
  constructor(status, { detail, field }, retryAfter) {
    super(field ? detail.replace(`${field}: `, "") : detail);
    Object.assign(this, { status, field, retryAfter });
  }
}

// Takes up a key, if the server accepts it.
export async function useKey(candidate) {
  if (!/^[ -~\xa0-\xff]*$/.test(candidate)) throw new Problem(401, { detail: "No key has such characters." });
  await call("v1/models", "json", { bearer: candidate });
  key = candidate;
}

export const getCatalogue = async () => (await call("v1/models", "json")).content;
export const getExample = async (type, as) => (await call(`playground/example.${type}`, as)).content;
export const getPicture = async (request, image) =>
  (await post("v1/relationships/render", "blob", request, image)).content;

export async function getAnswer(request, image, signal) {
  const { content, headers } = await post("v1/relationships", "json", request, image, signal);
  const milliseconds = Number(headers.get("Server-Timing")?.match(/total;dur=([\d.]+)/)?.[1]);
  return { answer: content, milliseconds };
}

// The server reads the photo, so the page shows just what the models will see.
export async function getPreview(image) {
  const { content, headers } = await post("v1/preview", "blob", {}, image);
  return { preview: content, size: headers.get("X-Image-Size").split("x").map(Number) };
}

function post(path, as, request, image, signal) {
  const body = new FormData();
  body.append("request", JSON.stringify(request));
  if (image) body.append("image", image, "photo");
  return call(path, as, { method: "POST", body, signal });
}

async function call(path, as, { bearer = key, ...options } = {}) {
  const headers = bearer ? { Authorization: `Bearer ${bearer}` } : {};
  const reply = await fetch(path, { ...options, headers }).catch(unreachable);
  if (reply.ok) return { content: await reply[as]().catch(unreachable), headers: reply.headers };
  const body = await reply.json().catch(() => null); // A proxy's error page is not JSON.
  const problem = typeof body?.detail === "string" ? body : { detail: `The reply was HTTP ${reply.status}.` };
  throw new Problem(reply.status, problem, Number(reply.headers.get("Retry-After")));
}

function unreachable() {
  throw new Problem(0, { detail: "Check that it is running. Your work is kept." });
}
