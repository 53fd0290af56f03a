// A call as a shell command or a Python program. The user's text is quoted, and the key is left out.
//
// A photo from a file is named, the example is fetched, and a pasted one is written into the snippet.

import { hasKey, urlOf } from "./api.js";

const EXAMPLE = "playground/example.jpg";

export async function asCurl({ scene, request, image }) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const curl = (...photo) =>
    [
      `curl -sS ${quoted(urlOf("v1/relationships"))}`,
      ...(hasKey() ? ['-H "Authorization: Bearer $RELATUM_API_KEY"'] : []),
      ...photo.map((file) => `-F ${quoted(`image=@${file}`)}`),
      `--form-string ${quoted(`request=${JSON.stringify(request)}`)}`,
    ].join(" \\\n  ");
  if (!image) return curl();
  if (scene.origin === "file") return curl(`"./${scene.name.replace(/["\\]/g, "\\$&")}"`);
  if (scene.origin === "example") return `curl -sS ${quoted(urlOf(EXAMPLE))} |\n${curl("-")}`;
  return `{ base64 -d | ${curl("-")}; } <<'END_OF_PHOTO'\n${await base64Lines(image)}\nEND_OF_PHOTO`;
}

export async function asPython({ scene, request, image }) {
  const [imports, photo] = image ? await photoInPython(scene, image) : ["", "None"];
  const fields = entriesOf(request).map(([name, value]) => `    ${literal(name)}: ${listed(value)},`);
  return `${imports}from relatum.client import Client

request = {
${fields.join("\n")}
}
photo = ${photo}

with Client(${literal(urlOf("."))}) as client:${hasKey() ? "  # It reads RELATUM_API_KEY." : ""}
    response = client.send(request, photo)
for triplet in response.triplets:
    print(triplet.subject.label, triplet.predicate, triplet.object.label, triplet.score)
${request.find ? "print(response.found)\n" : ""}`;
}

async function photoInPython({ origin, name }, image) {
  if (origin === "file") return ["from pathlib import Path\n\n", `Path(${literal(name)})`];
  if (origin === "example") return ["import httpx\n", `httpx.get(${literal(urlOf(EXAMPLE))}).content`];
  return ["from base64 import b64decode\n\n", `b64decode("""\n${await base64Lines(image)}\n""")`];
}

const entriesOf = (object) => Object.entries(object).filter(([, value]) => value !== undefined);

// A list of objects gets a line for each.
function listed(value) {
  if (typeof value?.[0] !== "object") return literal(value);
  return `[\n${value.map((item) => `        ${literal(item)},\n`).join("")}    ]`;
}

// Python writes strings and numbers as JSON does.
function literal(value) {
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  return `{${entriesOf(value)
    .map((entry) => entry.map(literal).join(": "))
    .join(", ")}}`;
}

async function base64Lines(blob) {
  const bytes = new Uint8Array(await blob.arrayBuffer());
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))
    .match(/.{1,76}/g)
    .join("\n");
}
