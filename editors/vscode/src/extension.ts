import * as vscode from "vscode";
import type { Chat } from "./chat";
import { Diffs } from "./diffs";
import { askForKey, forgetKeys } from "./keys";
import { Panel } from "./panel";

let running: Chat | undefined;

export function activate(extension: vscode.ExtensionContext): void {
  const diffs = new Diffs();
  const panel = new Panel(extension, diffs);
  const chat = (running = panel.chat);
  const commands: Record<string, (uri?: vscode.Uri) => Promise<unknown>> = {
    open: () => panel.focus(),
    new: () => Promise.all([chat.show(), panel.focus()]),
    sessions: async () => {
      const placeHolder = "Past sessions in this folder";
      const chosen = await vscode.window.showQuickPick(sessionItems(chat), { placeHolder });
      if (chosen) await Promise.all([chat.show(chosen.sessionId), panel.focus()]);
    },
    stop: () => chat.stop(),
    accept: async (uri) => chat.decide("allow_once", uri),
    reject: async (uri) => chat.decide("reject_once", uri),
    setKey: async () => (await askForKey(extension.secrets)) && chat.restart(),
    forgetKeys: async () => {
      await forgetKeys(extension.secrets);
      await chat.restart();
      chat.thread.add({ type: "notice", text: "The keys that this editor stored are forgotten." });
    },
    restart: () => chat.restart(),
  };
  extension.subscriptions.push(
    ...diffs.register(),
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(`dsh.${name}`, (uri) => run(uri).catch(chat.report)),
    ),
    vscode.window.registerWebviewViewProvider("dsh.chat", panel, { webviewOptions: { retainContextWhenHidden: true } }),
    vscode.window.onDidChangeActiveTextEditor(() => panel.refresh()),
    vscode.window.onDidChangeTextEditorSelection(() => panel.refresh()),
  );
}

export function deactivate(): Promise<void> | undefined {
  return running?.dispose();
}

async function sessionItems(chat: Chat) {
  return (await chat.pastSessions()).map(({ sessionId, title, updatedAt }) => ({
    sessionId,
    label: title || sessionId,
    description: updatedAt ? new Date(updatedAt).toLocaleString() : "",
  }));
}
