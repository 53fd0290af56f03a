// A problem, with the way out of it.

import { rename } from "../keys.js";
import { update } from "../store.js";
import { Button, html, IconButton } from "./parts.js";

export const Alert = ({ title, detail, needsKey, isFinal, box, retry, dismiss }) => html`
  <div class="alert" role="alert">
    <p><strong>${title}</strong> ${detail}</p>
    ${needsKey && html`<${Button} onClick=${() => update({ dialog: "key" })}>Enter the key<//>`}
    ${box && html`<${Button} onClick=${() => rename(box)}>Label it<//>`}
    ${retry && !needsKey && !isFinal && html`<${Button} onClick=${retry}>Try again<//>`}
    ${dismiss && html`<${IconButton} icon="close" label="Dismiss" onClick=${dismiss} />`}
  </div>`;
