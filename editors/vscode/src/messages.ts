// What the extension and its view tell each other.

import type * as acp from "@agentclientprotocol/sdk";

export interface Call {
  type: "call";
  title: string;
  status: acp.ToolCallStatus;
  text: string;
  location?: acp.ToolCallLocation;
  hasDiff?: boolean;
  /** Present while the call waits for the user. */
  options?: acp.PermissionOption[];
}

export interface Question {
  type: "question";
  text: string;
  choices: string[];
  answer?: string;
}

export type Item =
  | { type: "user"; text: string; attachments: string[] }
  | { type: "agent" | "thought" | "notice"; text: string }
  | { type: "error"; text: string; remedy?: Remedy }
  | Call
  | Question;

export type Remedy = "setKey" | "settings" | "openFolder";

export interface Status {
  busy: boolean;
  pickers: acp.SessionConfigOption[];
  commands: acp.AvailableCommand[];
  plan: acp.PlanEntry[];
  usage?: acp.UsageUpdate;
  /** The name of the selection or file that would go with the next prompt. */
  context?: string;
}

export type ToView =
  | { type: "render"; length: number; changed: [number, Item][]; status: Status }
  | { type: "unsent"; text: string }
  | { type: "focus" };

export type FromView =
  | { type: "ready" | "stop" }
  | { type: "focused"; focused: boolean }
  | { type: "prompt"; text: string; withContext: boolean }
  | { type: "pick"; id: string; value: string }
  | { type: "answer"; index: number; answer: string }
  | { type: "diff" | "file"; index: number }
  | { type: "remedy"; remedy: Remedy };
