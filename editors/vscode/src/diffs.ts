// Changes in the native diff editor. Both sides are read-only copies.

import type * as acp from "@agentclientprotocol/sdk";
import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import * as vscode from "vscode";

const PROPOSAL = "dsh-proposal"; // the editor's title offers Accept and Reject for this scheme
const COPY = "dsh-copy";

export class Diffs implements vscode.TextDocumentContentProvider {
  private readonly shown = new Map<string, { index: number; diff: acp.Diff }>();

  register(): vscode.Disposable[] {
    return [PROPOSAL, COPY].map((scheme) => vscode.workspace.registerTextDocumentContentProvider(scheme, this));
  }

  provideTextDocumentContent(uri: vscode.Uri): string {
    const diff = this.shown.get(uri.query)?.diff;
    return (uri.fragment === "before" ? diff?.oldText : diff?.newText) ?? "";
  }

  /** `index` is the call's place in the thread. */
  async show(index: number, diff: acp.Diff, proposed: boolean, options: vscode.TextDocumentShowOptions): Promise<void> {
    const query = [...this.shown].find(([, each]) => each.diff === diff)?.[0] ?? randomUUID();
    this.shown.set(query, { index, diff });
    const before = vscode.Uri.from({ scheme: COPY, path: diff.path, query, fragment: "before" });
    const after = before.with({ scheme: proposed ? PROPOSAL : COPY, fragment: "" });
    const title = `${basename(diff.path)} (${proposed ? "proposed" : "changed"} by dsh)`;
    await vscode.commands.executeCommand("vscode.diff", before, after, title, { preview: !proposed, ...options });
    if (!this.shown.has(query)) await this.closeSettled(); // it was answered while the editor opened
  }

  /** The call whose proposal is at `uri`, or else in the active tab. */
  indexAt(uri = modified(vscode.window.tabGroups.activeTabGroup.activeTab)): number | undefined {
    return uri?.scheme === PROPOSAL ? this.shown.get(uri.query)?.index : undefined;
  }

  /** Closes the proposal of one call, or all of them. */
  async close(index?: number): Promise<void> {
    for (const [query, each] of this.shown) {
      if (index === undefined || each.index === index) this.shown.delete(query);
    }
    await this.closeSettled();
  }

  private async closeSettled(): Promise<void> {
    const isSettled = (uri?: vscode.Uri) => uri?.scheme === PROPOSAL && !this.shown.has(uri.query);
    const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs).filter((tab) => isSettled(modified(tab)));
    await vscode.window.tabGroups.close(tabs, true).then(undefined, () => {}); // the user may have been quicker
  }
}

function modified(tab?: vscode.Tab): vscode.Uri | undefined {
  return tab?.input instanceof vscode.TabInputTextDiff ? tab.input.modified : undefined;
}
