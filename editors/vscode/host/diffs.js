// Shows changes in the native diff editor. Both sides are read-only copies.

/** @import { Change } from "../ui/types" */
import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import * as vscode from "vscode";

const PROPOSAL = "dsh-proposal"; // the editor's title offers Accept and Reject for this scheme
const COPY = "dsh-copy";
const DOUBLE_CLICK = 700; // milliseconds after a decision in which another cannot be meant for the next proposal

/**
 * @typedef {object} Shown
 * @property {string} callId
 * @property {Change} change
 * @property {boolean} proposed It waits for a decision.
 * @property {boolean} [unasked] The user did not ask to see it, so it leaves the keyboard where it is.
 * @property {boolean} [beside]
 */

export class Diffs {
  /** @type {Map<string, Shown>} By the query of their addresses. */
  #shown = new Map();
  #decidedAt = 0;

  register() {
    return [
      ...[PROPOSAL, COPY].map((scheme) => vscode.workspace.registerTextDocumentContentProvider(scheme, this)),
      vscode.workspace.onDidCloseTextDocument(({ uri }) => {
        if (uri.scheme === COPY && !this.#shown.get(uri.query)?.proposed) this.#shown.delete(uri.query);
      }),
    ];
  }

  /** @param {vscode.Uri} uri */
  provideTextDocumentContent(uri) {
    const change = this.#shown.get(uri.query)?.change;
    return (uri.fragment === "before" ? change?.oldText : change?.newText) ?? "";
  }

  /** @param {Shown} shown */
  async show(shown) {
    const { callId, change, proposed } = shown;
    const isSame = (/** @type {Shown} */ other) =>
      other.callId === callId && other.change.path === change.path && other.proposed === proposed;
    const query = [...this.#shown].find(([, other]) => isSame(other))?.[0] ?? randomUUID();
    this.#shown.set(query, shown);
    const before = vscode.Uri.from({ scheme: COPY, path: change.path, query, fragment: "before" });
    const after = before.with({ scheme: proposed ? PROPOSAL : COPY, fragment: "" });
    const title = `${basename(change.path)} (${proposed ? "proposed" : "changed"} by dsh)`;
    const viewColumn = shown.beside ? vscode.ViewColumn.Beside : vscode.ViewColumn.Active;
    const options = { preview: !proposed, preserveFocus: shown.unasked, viewColumn };
    await vscode.commands.executeCommand("vscode.diff", before, after, title, options);
    if (!this.#shown.has(query)) await this.#closeSettled(); // it was answered while the editor opened
  }

  /**
   * Returns the call whose proposal is at `uri`, or else in the active tab. A double click counts once.
   * @param {vscode.Uri} [uri]
   */
  takeDecision(uri = modified(vscode.window.tabGroups.activeTabGroup.activeTab)) {
    if (uri?.scheme !== PROPOSAL || Date.now() - this.#decidedAt < DOUBLE_CLICK) return undefined;
    this.#decidedAt = Date.now();
    return this.#shown.get(uri.query)?.callId;
  }

  /**
   * Closes the proposals of one call, or all of them.
   * @param {string} [callId]
   */
  async close(callId) {
    for (const [query, shown] of this.#shown) {
      if (shown.proposed && (!callId || shown.callId === callId)) this.#shown.delete(query);
    }
    await this.#closeSettled();
  }

  async #closeSettled() {
    const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
    const settled = tabs.filter((tab) => {
      const uri = modified(tab);
      return uri?.scheme === PROPOSAL && !this.#shown.has(uri.query);
    });
    await vscode.window.tabGroups.close(settled, true).then(undefined, () => {}); // the user may have been quicker
  }
}

/** @param {vscode.Tab} [tab] */
function modified(tab) {
  return tab?.input instanceof vscode.TabInputTextDiff ? tab.input.modified : undefined;
}
