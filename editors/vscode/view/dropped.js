// Reads the tabs and the explorer's files that were dragged onto the view.

/**
 * @param {DataTransfer} data
 * @returns {string[]}
 */
export function droppedPaths(data) {
  // VS Code's own list has every file, and the standard one only the first.
  const list = data.getData("application/vnd.code.uri-list") || data.getData("text/uri-list");
  return list
    .split(/\r?\n/)
    .filter((line) => /^(file|vscode-remote):/.test(line))
    .map((line) => decodeURIComponent(line.replace(/^[\w-]+:\/\/[^/]*|[?#].*$/g, "")));
}
