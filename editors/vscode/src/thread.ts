// A session's updates, folded into what the view shows. It knows neither the editor nor the process.

import type * as acp from "@agentclientprotocol/sdk";
import { unescape } from "node:querystring";
import type { Call, Item, Status } from "./messages";

export class Thread {
  readonly items: Item[] = [];
  readonly status: Status = { busy: false, pickers: [], commands: [], plan: [] };
  readonly diffs = new Map<number, acp.Diff>();
  private readonly calls = new Map<string, number>();
  private lastPrompt?: string | null;

  /** `changed` is told the index of each item that changes, and nothing for the status. */
  constructor(private readonly changed: (index?: number) => void) {}

  add(item: Item): number {
    const index = this.items.push(item) - 1;
    this.changed(index);
    return index;
  }

  amend(index: number, fields: Partial<Item>): void {
    Object.assign(this.items[index]!, fields);
    this.changed(index);
  }

  set(fields: Partial<Status>): void {
    Object.assign(this.status, fields);
    this.changed();
  }

  addPrompt(blocks: acp.ContentBlock[], messageId?: string | null): void {
    let prompt = this.items.at(-1);
    if (prompt?.type !== "user" || !messageId || messageId !== this.lastPrompt) {
      this.add((prompt = { type: "user", text: "", attachments: [] }));
    }
    this.lastPrompt = messageId;
    for (const block of blocks) {
      if (block.type === "text") prompt.text += block.text;
      else prompt.attachments.push(nameOf(block));
    }
    this.changed(this.items.length - 1);
  }

  apply(update: acp.SessionUpdate): void {
    switch (update.sessionUpdate) {
      case "user_message_chunk":
        return this.addPrompt([update.content], update.messageId);
      case "agent_message_chunk":
        return this.append("agent", update.content);
      case "agent_thought_chunk":
        return this.append("thought", update.content);
      case "tool_call":
      case "tool_call_update":
        return void this.updateCall(update);
      case "notice":
        return void this.add({ type: "notice", text: update.description ?? update.title });
      case "plan":
        return this.set({ plan: update.entries });
      case "available_commands_update":
        return this.set({ commands: update.availableCommands });
      case "config_option_update":
        return this.set({ pickers: update.configOptions });
      case "usage_update":
        return this.set({ usage: update });
    }
  }

  /** Returns the call's index. */
  updateCall({ toolCallId, title, status, locations, content }: acp.ToolCallUpdate): number {
    const index = this.calls.get(toolCallId) ?? this.add({ type: "call", title: "", status: "pending", text: "" });
    this.calls.set(toolCallId, index);
    const call = this.items[index] as Call;
    const [diff, ...others] = content?.filter((each) => each.type === "diff") ?? [];
    if (diff) this.diffs.set(index, diff);
    else if (status === "failed") this.diffs.delete(index);
    const texts = content?.flatMap((each) => (each.type === "content" ? [textOf(each.content)] : []));
    texts?.push(...others.map(asText)); // the diff editor holds one file, and a patch has several
    this.amend(index, {
      title: title ?? call.title,
      status: status ?? call.status,
      location: locations?.[0] ?? call.location,
      text: texts?.join("\n\n") ?? call.text,
      hasDiff: this.diffs.has(index),
    });
    return index;
  }

  private append(type: "agent" | "thought", block: acp.ContentBlock): void {
    const last = this.items.at(-1);
    if (last?.type === type) this.amend(this.items.length - 1, { text: last.text + textOf(block) });
    else this.add({ type, text: textOf(block) });
  }
}

/** Such as `prices.py:3-5`. */
export function nameOf(block: acp.ContentBlock): string {
  const uri = block.type === "resource" ? block.resource.uri : block.type === "resource_link" ? block.uri : block.type;
  const [, name = "", first, last] = /([^/#]*)(?:#L(\d+):(\d+))?$/.exec(uri) ?? [];
  const lines = first ? `:${first}${last === first ? "" : `-${last}`}` : "";
  return unescape(name) + lines;
}

/** Shows the lines from the first that differs to the last, as a block of Markdown. */
function asText({ path, oldText, newText }: acp.Diff): string {
  const before = oldText ? oldText.split("\n") : [];
  const after = newText ? newText.split("\n") : [];
  while (before.length && before.at(-1) === after.at(-1)) {
    before.pop();
    after.pop();
  }
  let start = 0;
  while (start < before.length && before[start] === after[start]) start++;
  const removed = before.slice(start).map((line) => `-${line}`);
  const added = after.slice(start).map((line) => `+${line}`);
  const body = [`@@ ${path}:${start + 1}`, ...removed, ...added].join("\n");
  let fence = "```";
  while (body.includes(fence)) fence += fence;
  return `${fence}diff\n${body}\n${fence}`;
}

function textOf(block: acp.ContentBlock): string {
  return block.type === "text" ? block.text : `(${nameOf(block)})`;
}
