// What the page must know of its service before anyone signs in.

export const environment = await fetch("./console/environment.json")
  .then((response) => response.json())
  .catch(() => ({}));

/** The demo has a home of its own, which a plain `whyldr` does not use. Other text is returned unchanged. */
export const formatCommand = (text) => text.replace(/^whyldr(?= )/, (name) => environment.command ?? name);
