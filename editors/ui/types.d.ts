// The host's view as `_dsh/view` sends it. dsh_acp/host/view.py explains each field.

export type Block =
  | { type: "text"; text: string }
  | { type: "image"; mimeType: string; data: string }
  | { type: "file"; uri: string; path?: string; lines?: number[]; text?: string };

export interface Diff {
  path: string;
  created: boolean;
  unified: string;
}

/** A change with its whole texts, for a diff editor. */
export interface Change {
  path: string;
  oldText: string | null;
  newText: string;
}

interface Placed {
  id: string;
  session: string;
  seq: number;
}
export interface PromptItem extends Placed {
  type: "PromptItem";
  content: Block[];
  state: "queued" | "sent" | "dropped";
  face: string;
  mine: boolean;
}
export interface ReplyItem extends Placed {
  type: "ReplyItem";
  text: string;
  reasoning: string;
  streaming: boolean;
}
export interface CallItem extends Placed {
  type: "CallItem";
  name: string;
  title: string;
  kind: string;
  // biome-ignore lint/suspicious/noExplicitAny: a model wrote them
  arguments: Record<string, any>;
  paths: string[];
  line: number | null;
  quiet: boolean;
  status: "pending" | "in_progress" | "completed" | "failed";
  state: "waiting" | "running" | "done" | "failed" | "declined" | "stopped";
  verdict: string;
  output: string;
  result: string;
  diffs: Diff[];
  markdown: string;
  images: { mimeType: string; data: string }[];
  exit: number | null;
}
export interface PlanItem extends Placed {
  type: "PlanItem";
  todos: { content: string; status: "pending" | "in_progress" | "completed" }[];
}
export interface SummaryItem extends Placed {
  type: "SummaryItem";
  text: string;
}
export interface SubagentItem extends Placed {
  type: "SubagentItem";
  call: string;
}
export interface AnswerItem extends Placed {
  type: "AnswerItem";
  call: string;
  text: string;
}
export interface EndItem extends Placed {
  type: "EndItem";
  stop_reason: string;
  text: string;
}
export type Item = PromptItem | ReplyItem | CallItem | PlanItem | SummaryItem | SubagentItem | AnswerItem | EndItem;

export interface Option {
  id: string;
  name: string;
  value: string;
  choices: { value: string; name: string; description: string }[];
}
export interface Options {
  type: "Options";
  options: Option[];
  grants?: { value: string; name: string }[];
}
export interface Heading {
  type: "Heading";
  title: string;
}
export interface Meter {
  type: "Meter";
  used: number;
  size: number;
  cost: number | null;
  currency: string;
}
export interface Commands {
  type: "Commands";
  commands: { name: string; description: string; hint: string }[];
}
export interface Notice {
  type: "Notice";
  text: string;
  severity: "info" | "warning" | "error";
}
export interface Snapshot {
  type: "Snapshot";
  session: string;
  cwd: string;
  items: Item[];
  more: boolean;
  running: boolean;
  heading: Heading;
  options: Options;
  meter: Meter;
  commands: Commands;
}
export type Update =
  | Item
  | Snapshot
  | Options
  | Heading
  | Meter
  | Commands
  | Notice
  | { type: "Chunk"; id: string; field: "text" | "reasoning" | "output"; text: string }
  | { type: "Removed"; id: string }
  | { type: "Running"; session: string };

// What waits for the user.

export interface Approval {
  type: "approval";
  callId: string;
  title: string;
  detail: string;
  diffs: Diff[];
  changes: Change[];
  /** The edits of the same reply that dsh will ask about next. */
  later: { callId: string; path: string; diffs: Diff[] }[];
  /** The ways to say yes. The first is the plain one, `once`. */
  offers: { optionId: string; name: string }[];
  answer(optionId: string, reason?: string): void;
}
export interface Question {
  type: "question";
  callId: string;
  text: string;
  options: string[];
  answer(text: string): void;
}
export type Request = Approval | Question;

// biome-ignore lint/suspicious/noExplicitAny: JSON from dsh
export type Json = any;

/** A file, a selection or an image that goes with the next prompt. `block` is ACP's. */
export interface Attached {
  label: string;
  block: Json;
}

/** What the thread view needs of the place where it is shown. */
export interface Surroundings {
  /** Keeps a session's draft across a reload. */
  drafts: { get(session: string): string; set(session: string, text: string): void };
  /** The log's name for this place, whose prompts need no word on where they came from. */
  face?: string;
  openLink(url: string): void;
  /** Without it, paths are plain text. */
  openFile?(path: string, line: number | null): void;
  /** Opens one file of a call in a diff editor. */
  openDiff?(callId: string, path: string): void;
  /** The folders in which `@` finds files, beside the session's own. */
  folders?(): string[];
  /** Reads the files that a drop names, as an editor's tabs do. */
  droppedPaths?(data: DataTransfer): string[];
  /** The address of the frame that runs the agent's pages. Without it, they are not shown. */
  frameUrl?: string;
  /** Shows a page beside the thread. */
  showBeside?(title: string, frame: HTMLElement): void;
  /** Draws the results of a plugin's tool, by the tool's name. */
  toolViews?: Map<string, (call: CallItem) => Node>;
}
