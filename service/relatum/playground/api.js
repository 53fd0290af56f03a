// Calls to the server. The key stays in this page's memory.

let key = "";

export function useKey(value) {
  key = value.trim();
}

export const getModels = () => call("v1/models", {});

export function getRelationships(file, request, signal) {
  const body = new FormData();
  body.append("request", JSON.stringify(request));
  body.append("image", file);
  return call("v1/relationships", { method: "POST", body, signal });
}

async function call(path, options) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const reply = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached. Is it running?");
  });
  if (reply.ok) return reply.json();
  const problem = await reply.json().catch(() => ({ detail: `The server answered ${reply.status}.` }));
  const message = reply.status === 401 ? "This server needs its API key. Enter it above." : problem.detail;
  throw Object.assign(new Error(message), { status: reply.status });
}

export function asCurl(file, request) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const name = file.name.replace(/["\\]/g, "\\$&");
  return [
    `curl ${quoted(new URL("v1/relationships", location.href).href)}`,
    ...(key ? ['-H "Authorization: Bearer $RELATUM_API_KEY"'] : []),
    `-F ${quoted(`image=@"${name}"`)}`,
    `--form-string ${quoted(`request=${JSON.stringify(request)}`)}`,
  ].join(" \\\n  ");
}
