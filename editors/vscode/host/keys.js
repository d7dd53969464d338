// Keeps API keys in the editor's SecretStorage. They reach dsh as variables of its process.

import * as vscode from "vscode";

const PROVIDERS = [
  { label: "DeepSeek", description: "DEEPSEEK_API_KEY" },
  { label: "Anthropic", description: "ANTHROPIC_API_KEY" },
  { label: "OpenAI or compatible", description: "OPENAI_API_KEY" },
];

/** @param {vscode.SecretStorage} secrets */
export async function storedKeys(secrets) {
  /** @type {Record<string, string>} */
  const keys = {};
  for (const { description } of PROVIDERS) {
    const key = await secrets.get(description);
    if (key) keys[description] = key;
  }
  return keys;
}

/**
 * Resolves to whether a key was stored.
 * @param {vscode.SecretStorage} secrets
 */
export async function askForKey(secrets) {
  const provider = await vscode.window.showQuickPick(PROVIDERS, { title: "Whose key is it?", ignoreFocusOut: true });
  if (!provider) return false;
  const key = await vscode.window.showInputBox({
    title: `API key for ${provider.label}`,
    password: true,
    ignoreFocusOut: true,
    validateInput: (text) =>
      /^[!#-&(-~]*$/.test(text.trim()) ? undefined : "A key is ASCII, with no spaces or quotes.",
  });
  if (!key?.trim()) return false;
  await secrets.store(provider.description, key.trim());
  return true;
}

/** @param {vscode.SecretStorage} secrets */
export async function forgetKeys(secrets) {
  await Promise.all(PROVIDERS.map(({ description }) => secrets.delete(description)));
}
