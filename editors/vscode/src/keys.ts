// API keys in the editor's SecretStorage. They reach dsh as variables of its process.

import * as vscode from "vscode";

const PROVIDERS = [
  { label: "DeepSeek", description: "DEEPSEEK_API_KEY" },
  { label: "Anthropic", description: "ANTHROPIC_API_KEY" },
  { label: "OpenAI or compatible", description: "OPENAI_API_KEY" },
];

export async function storedKeys(secrets: vscode.SecretStorage): Promise<Record<string, string>> {
  const keys: Record<string, string> = {};
  for (const { description } of PROVIDERS) {
    const key = await secrets.get(description);
    if (key) keys[description] = key;
  }
  return keys;
}

/** Resolves to whether a key was stored. */
export async function askForKey(secrets: vscode.SecretStorage): Promise<boolean> {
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

export async function forgetKeys(secrets: vscode.SecretStorage): Promise<void> {
  await Promise.all(PROVIDERS.map(({ description }) => secrets.delete(description)));
}
