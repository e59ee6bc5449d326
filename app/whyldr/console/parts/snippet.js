// The request behind a list, as curl or Python, with a button that copies it.
import { formatCurl, formatPython, getServiceAddress, KEY_NOTE } from "../snippets.js";
import { Card, html, Select, useRef, useState, withCode } from "../ui.js";

const FORMATTERS = { curl: formatCurl, Python: formatPython };

export function Snippet({ title = "Request", path, query, children }) {
  const [language, setLanguage] = useState("curl");
  const [lastCopy, setLastCopy] = useState({});
  const block = useRef();
  const code = FORMATTERS[language](getServiceAddress(path), query);

  async function copyCode() {
    try {
      await navigator.clipboard.writeText(code);
      setLastCopy({ code, message: "Copied." });
    } catch {
      // Browsers offer the clipboard only over HTTPS or on loopback.
      getSelection().selectAllChildren(block.current);
      setLastCopy({ code, message: "Selected. Copy it with the keyboard." });
    }
  }
  return html`
    <${Card} name="snippet" title=${title} note=${withCode(KEY_NOTE)}>
      ${children}
      <div class="row">
        <${Select}
          label="Language" choices=${Object.keys(FORMATTERS).map((name) => [name, name])}
          value=${language} onChange=${setLanguage}
        />
        <button onClick=${copyCode}>Copy</button>
        <span class="note" role="status">${lastCopy.code === code && lastCopy.message}</span>
      </div>
      <pre ref=${block} tabindex="0">${code}</pre>
    <//>
  `;
}
