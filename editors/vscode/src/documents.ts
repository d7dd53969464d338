// `fs/*`, served from open documents. For any other file the answer is "not found", and dsh turns to the disk.

import { RequestError } from "@agentclientprotocol/sdk";
import { readFile } from "node:fs/promises";
import * as vscode from "vscode";

const served = new WeakMap<vscode.TextDocument, number>(); // the version that dsh last read

export async function read(path: string): Promise<string> {
  const document = await find(path);
  if (!document || (await isBehindDisk(document))) throw RequestError.resourceNotFound(path);
  served.set(document, document.version);
  return document.getText();
}

/** One step of undo, then a save. */
export async function write(path: string, text: string): Promise<void> {
  const document = await find(path);
  const edit = new vscode.WorkspaceEdit();
  if (!document || (!document.isDirty && !served.has(document))) {
    edit.createFile(vscode.Uri.file(path), { contents: Buffer.from(text) });
    if (!(await vscode.workspace.applyEdit(edit))) throw refusal("the file could not be created");
    return;
  }
  edit.set(document.uri, [smallestEdit(document, text)]);
  // The edit carries the document's version, so typing that has not reached us yet also makes it fail.
  if (served.get(document) !== document.version || !(await vscode.workspace.applyEdit(edit))) {
    throw refusal("the user typed in this file just now, or it is read-only; nothing was written");
  }
  if (!(await document.save()) && document.isDirty) throw refusal("the document was changed, but not saved");
}

/** The selection, or else the name of the file in the active editor. */
export function context() {
  const editor = vscode.window.activeTextEditor;
  if (!editor || !["file", "untitled"].includes(editor.document.uri.scheme)) return undefined;
  const { document, selection } = editor;
  const uri = document.uri.toString();
  if (selection.isEmpty) {
    return document.isUntitled ? undefined : ({ type: "resource_link", uri, name: document.fileName } as const);
  }
  const lastLine = selection.end.line + (selection.end.character ? 1 : 0);
  const resource = { uri: `${uri}#L${selection.start.line + 1}:${lastLine}`, text: document.getText(selection) };
  return { type: "resource", resource } as const;
}

async function find(path: string): Promise<vscode.TextDocument | undefined> {
  const isIt = (uri: vscode.Uri) => uri.scheme === "file" && uri.fsPath === path;
  const loaded = vscode.workspace.textDocuments.find((document) => isIt(document.uri));
  // After a restart, a tab may hold unsaved text that has not been loaded yet.
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  const restored = tabs.some(
    ({ input, isDirty }) => isDirty && input instanceof vscode.TabInputText && isIt(input.uri),
  );
  return loaded ?? (restored ? vscode.workspace.openTextDocument(path) : undefined);
}

/** A document with no typing in it must not stand in for a file that a command has changed, or that it would garble. */
async function isBehindDisk(document: vscode.TextDocument): Promise<boolean> {
  const disk = document.isDirty ? undefined : await readFile(document.uri.fsPath, "utf8").catch(() => undefined);
  const behind = !document.isDirty && disk?.replace(/^\ufeff/, "") !== document.getText();
  if (behind) served.delete(document);
  return behind;
}

function smallestEdit(document: vscode.TextDocument, text: string): vscode.TextEdit {
  const lines = (whole: string) => whole.split(/(?<=\n)/);
  const before = lines(document.getText());
  const after = lines(text.replace(/\r?\n/g, document.eol === vscode.EndOfLine.CRLF ? "\r\n" : "\n"));
  const most = Math.min(before.length, after.length);
  let [top, bottom] = [0, 0];
  while (top < most && before[top] === after[top]) top++;
  while (top + bottom < most && before.at(-1 - bottom) === after.at(-1 - bottom)) bottom++;
  const range = document.validateRange(new vscode.Range(top, 0, before.length - bottom, 0));
  return vscode.TextEdit.replace(range, after.slice(top, after.length - bottom).join(""));
}

function refusal(reason: string): RequestError {
  return new RequestError(-32603, reason);
}
