// The chat view as the extension sees it: sends it what has changed, and carries out what it asks.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { Chat } from "./chat";
import type { Diffs } from "./diffs";
import { context } from "./documents";
import type { FromView, Item, Remedy, ToView } from "./messages";
import { nameOf } from "./thread";

const FRAME_MS = 40;
const REMEDIES: Record<Remedy, [string, ...string[]]> = {
  setKey: ["dsh.setKey"],
  settings: ["workbench.action.openSettings", "dsh.command"],
  openFolder: ["vscode.openFolder"],
};

export class Panel implements vscode.WebviewViewProvider {
  readonly chat: Chat;
  private view?: vscode.WebviewView;
  private readonly stale = new Set<number>();
  private frame?: NodeJS.Timeout;

  constructor(
    private readonly extension: vscode.ExtensionContext,
    diffs: Diffs,
  ) {
    this.chat = new Chat(extension, diffs, (index) => this.refresh(index));
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    view.onDidDispose(() => (this.view = undefined));
    view.webview.options = { enableScripts: true, localResourceRoots: [this.extension.extensionUri] };
    view.webview.html = this.page(view.webview);
    view.webview.onDidReceiveMessage((message: FromView) => this.receive(message).catch(this.chat.report));
  }

  async focus(): Promise<void> {
    await vscode.commands.executeCommand("dsh.chat.focus");
    this.post({ type: "focus" });
  }

  refresh(index?: number): void {
    if (index !== undefined) this.stale.add(index);
    this.frame ??= setTimeout(() => this.render(), FRAME_MS);
  }

  private render(): void {
    const { items, status } = this.chat.thread;
    const changed = [...this.stale].flatMap((index): [number, Item][] => (items[index] ? [[index, items[index]]] : []));
    this.stale.clear();
    this.frame = undefined;
    const attached = context();
    this.post({
      type: "render",
      length: items.length,
      changed,
      status: { ...status, context: attached && nameOf(attached) },
    });
    const value = this.chat.requests; // 0 hides the badge, which `undefined` does not
    if (this.view) this.view.badge = { value, tooltip: value ? "dsh waits for your answer" : "" };
  }

  private post(message: ToView): void {
    void this.view?.webview.postMessage(message);
  }

  private async receive(message: FromView): Promise<unknown> {
    const { chat } = this;
    switch (message.type) {
      case "ready":
        chat.thread.items.forEach((_, index) => this.stale.add(index));
        this.refresh();
        return chat.open();
      case "focused":
        return (chat.focused = message.focused);
      case "prompt": {
        const { text } = message;
        const attached = message.withContext && !/^\/[\w-]+(\s|$)/.test(text) && context();
        return chat.prompt([{ type: "text", text }, ...(attached ? [attached] : [])], () =>
          this.post({ type: "unsent", text }),
        );
      }
      case "stop":
        return chat.stop();
      case "pick":
        return chat.pick(message.id, message.value);
      case "answer":
        return chat.answer(message.index, message.answer);
      case "diff":
        return chat.showDiff(message.index);
      case "file": {
        const call = chat.thread.items[message.index];
        if (call?.type !== "call" || !call.location) return;
        const line = Math.max((call.location.line ?? 1) - 1, 0);
        const selection = new vscode.Range(line, 0, line, 0);
        return vscode.commands.executeCommand("vscode.open", vscode.Uri.file(call.location.path), { selection });
      }
      case "remedy":
        return vscode.commands.executeCommand(...REMEDIES[message.remedy]);
    }
  }

  private page(webview: vscode.Webview): string {
    const url = (path: string) => webview.asWebviewUri(vscode.Uri.joinPath(this.extension.extensionUri, path));
    const nonce = randomUUID();
    return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${webview.cspSource}; script-src 'nonce-${nonce}'">
<link rel="stylesheet" href="${url("media/view.css")}">
<main id="thread" role="log" aria-label="Conversation"></main>
<footer>
  <details id="plan" open hidden><summary></summary><ol></ol></details>
  <div id="commands"></div>
  <div id="composer">
    <button id="context" class="chip" aria-pressed="true" title="Goes with the prompt. Click to leave it out." hidden></button>
    <textarea id="prompt" rows="2" aria-label="Prompt" placeholder="Ask dsh, or type / for commands"></textarea>
    <div class="row">
      <span id="usage"></span>
      <button id="stop" class="secondary" hidden>Stop</button>
      <button id="send">Send</button>
    </div>
  </div>
  <div id="pickers"></div>
</footer>
<script nonce="${nonce}" src="${url("dist/view.js")}"></script>`;
  }
}
