// Swagger UI over this server's own document, which is behind the key if there is one.
const form = document.querySelector("form");

async function show(key) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const reply = await fetch("openapi.json", { headers });
  form.hidden = reply.ok;
  if (!reply.ok) {
    form.querySelector("output").value = key ? "That key is wrong." : "";
    return;
  }
  const ui = SwaggerUIBundle({
    domNode: document.querySelector("main"),
    spec: { ...(await reply.json()), servers: [{ url: new URL(".", location).href.slice(0, -1) }] },
    tryItOutEnabled: true,
    validatorUrl: null,
  });
  if (key) ui.preauthorizeApiKey("key", key);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  show(form.elements.key.value.trim());
});
show();
