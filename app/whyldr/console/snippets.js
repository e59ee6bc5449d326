// A request as code to paste. Values are quoted as literals, and the key is read from the environment.

const KEY_VARIABLE = "WHYLDR_API_KEY";
const KEY_HEADER = `-H "Authorization: Bearer $${KEY_VARIABLE}"`;
export const KEY_NOTE = `Set \`${KEY_VARIABLE}\` to the API key, which \`whyldr keys\` prints.`;

export const getServiceAddress = (path) => new URL(`.${path}`, location.href).href;

const joinLines = (lines) => lines.join(" \\\n  ");
const quoteShell = (text) => `'${text.replaceAll("'", String.raw`'\''`)}'`;

/** `query` is a list of [name, value] pairs of strings. */
export function formatCurl(address, query) {
  const options = query.map(([name, value]) => `--data-urlencode ${quoteShell(`${name}=${value}`)}`);
  return joinLines([`curl -G ${quoteShell(address)}`, KEY_HEADER, ...options]);
}

export const formatCurlPost = (address, body) =>
  joinLines([
    `curl ${quoteShell(address)}`,
    KEY_HEADER,
    "-H 'Content-Type: application/json'",
    `-d ${quoteShell(JSON.stringify(body))}`
  ]);

/** A JSON string is also a Python string literal. */
export const formatPython = (address, query) => `import json
import os
from urllib.parse import urlencode
from urllib.request import Request, urlopen

query = [
${query.map((pair) => `    (${pair.map((text) => JSON.stringify(text)).join(", ")}),`).join("\n")}
]
request = Request(
    ${JSON.stringify(`${address}?`)} + urlencode(query),
    headers={"Authorization": "Bearer " + os.environ["${KEY_VARIABLE}"]},
)
with urlopen(request) as response:
    for item in json.load(response)["items"]:
        print(item["name"])
`;
