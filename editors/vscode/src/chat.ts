// The conversation: one dsh process, one session at a time, and the requests that wait for the user.

import * as acp from "@agentclientprotocol/sdk";
import * as vscode from "vscode";
import type { Diffs } from "./diffs";
import * as documents from "./documents";
import { storedKeys } from "./keys";
import { Dsh, Failure } from "./process";
import { Thread } from "./thread";

const AUTH_REQUIRED = -32000;
const LAST_SESSION = "lastSession";
const ENDINGS: Partial<Record<acp.StopReason, string>> = {
  cancelled: "Stopped.",
  max_tokens: "The reply reached the model's output limit.",
  max_turn_requests: "The turn reached its limit of steps.",
  refusal: "The model refused.",
};

interface Session {
  dsh: Dsh;
  sessionId: string;
}

export class Chat {
  thread: Thread;
  /** Whether the keyboard is in the chat view. */
  focused = false;
  private dsh?: Dsh;
  private session?: Session;
  private queue: Promise<unknown> = Promise.resolve();
  private turns = new Set<Promise<unknown>>();
  private stops = 0;
  private readonly waiting = new Map<number, (answer?: string) => void>();
  private readonly log = vscode.window.createOutputChannel("dsh");

  constructor(
    private readonly extension: vscode.ExtensionContext,
    private readonly diffs: Diffs,
    private readonly changed: (index?: number) => void,
  ) {
    this.thread = new Thread(changed);
  }

  /** How many requests wait for the user. */
  get requests(): number {
    return this.waiting.size;
  }

  /** The session that is open, or else the one that this workspace had last. */
  open(): Promise<Session> {
    return this.inOrder(async () => {
      const last = this.extension.workspaceState.get<string>(LAST_SESSION);
      if (this.session || !last) return this.session ?? this.switchTo();
      return this.switchTo(last).catch(async (error: unknown) => {
        if (!(error instanceof acp.RequestError) || error.code === AUTH_REQUIRED) throw error;
        const session = await this.switchTo(); // it was deleted, or another window has it
        this.thread.add({ type: "notice", text: `This is a new session. ${error.message}` });
        return session;
      });
    });
  }

  /** A stored session, or a new one. */
  show(sessionId?: string): Promise<Session> {
    return this.inOrder(() => this.switchTo(sessionId));
  }

  async restart(): Promise<void> {
    await this.inOrder(() => this.dispose());
    await this.open();
  }

  async dispose(): Promise<void> {
    const dsh = this.dsh;
    this.dsh = this.session = undefined;
    this.dismissRequests();
    await dsh?.stop();
  }

  /** `unsent` is called if there is no session to send it to. */
  async prompt(prompt: acp.ContentBlock[], unsent: () => void): Promise<void> {
    const stops = this.stops;
    const { dsh, sessionId } = await this.open().catch((error: unknown) => {
      unsent();
      throw error;
    });
    if (stops !== this.stops) return unsent();
    const { thread, turns } = this;
    const turn = dsh.explained(dsh.agent.request("session/prompt", { sessionId, prompt }));
    turns.add(turn);
    thread.addPrompt(prompt);
    thread.set({ busy: true });
    void this.extension.workspaceState.update(LAST_SESSION, sessionId);
    try {
      const text = ENDINGS[(await turn).stopReason];
      if (text) thread.add({ type: "notice", text });
    } catch (error) {
      if (dsh === this.dsh && thread === this.thread) throw error; // the end of a process is reported once, below
    } finally {
      turns.delete(turn);
      thread.set({ busy: turns.size > 0 });
    }
  }

  async stop(): Promise<void> {
    this.stops++;
    const sent = this.session?.dsh.agent.notify("session/cancel", { sessionId: this.session.sessionId });
    this.dismissRequests();
    await sent;
  }

  async pick(configId: string, value: string): Promise<void> {
    try {
      const { dsh, sessionId } = await this.open();
      const answer = await dsh.agent.request("session/set_config_option", { sessionId, configId, value });
      this.thread.set({ pickers: answer.configOptions });
    } finally {
      this.changed(); // a refused choice is taken back
    }
  }

  async pastSessions(): Promise<acp.SessionInfo[]> {
    const { agent } = await this.inOrder(() => this.start());
    const sessions: acp.SessionInfo[] = [];
    let cursor: string | null | undefined;
    do {
      const page = await agent.request("session/list", { cwd: folders().cwd, cursor });
      sessions.push(...page.sessions);
      cursor = page.nextCursor;
    } while (cursor);
    return sessions;
  }

  /** Answers the request at `index` with an option's id, or with the text that a question asks for. */
  answer(index: number, answer: string): void {
    this.waiting.get(index)?.(answer);
  }

  /** Answers the proposal in a diff editor. */
  decide(kind: acp.PermissionOptionKind, uri?: vscode.Uri): void {
    const index = this.diffs.indexAt(uri) ?? -1;
    const call = this.thread.items[index];
    const option = call?.type === "call" && call.options?.find((each) => each.kind === kind);
    if (option) this.answer(index, option.optionId);
  }

  async showDiff(index: number, options: vscode.TextDocumentShowOptions = {}): Promise<void> {
    const diff = this.thread.diffs.get(index);
    if (diff) await this.diffs.show(index, diff, this.waiting.has(index), options);
  }

  readonly report = (error: unknown): void => {
    const text = error instanceof Error ? error.message : String(error);
    const needsKey = error instanceof acp.RequestError && error.code === AUTH_REQUIRED;
    const last = this.thread.items.at(-1);
    if (last?.type === "error" && last.text === text) return;
    this.thread.add({ type: "error", text, remedy: needsKey ? "setKey" : (error as Failure).remedy });
  };

  private inOrder<T>(action: () => Promise<T>): Promise<T> {
    const done = this.queue.then(action);
    this.queue = done.catch(() => {});
    return done;
  }

  private async start(): Promise<Dsh> {
    if (this.dsh) return this.dsh;
    const dsh = new Dsh(this.client(), folders().cwd, await storedKeys(this.extension.secrets), this.log);
    await dsh.initialize();
    void dsh.ended.then((failure) => {
      if (this.dsh !== dsh) return;
      void this.dispose();
      this.report(new Failure(`${failure.message}\nYour next prompt starts it again, in this session.`));
    });
    return (this.dsh = dsh);
  }

  private async switchTo(stored?: string): Promise<Session> {
    const dsh = await this.start();
    const left = this.session;
    if (left && left.sessionId === stored) return left;
    this.session = undefined;
    if (left) await dsh.explained(dsh.agent.request("session/close", { sessionId: left.sessionId }));
    this.dismissRequests();
    void this.diffs.close();
    this.turns = new Set();
    this.thread = new Thread(this.changed);
    this.changed();

    const setup = { ...folders(), mcpServers: [] };
    const opening: Promise<acp.NewSessionResponse> = stored
      ? dsh.agent
          .request("session/load", { ...setup, sessionId: stored })
          .then((state) => ({ ...state, sessionId: stored }))
      : dsh.agent.request("session/new", setup);
    const { sessionId, configOptions } = await dsh.explained(opening);
    this.thread.set({ pickers: configOptions ?? [] });
    await this.extension.workspaceState.update(LAST_SESSION, stored); // a new one is stored with its first prompt
    return (this.session = { dsh, sessionId });
  }

  private client(): acp.ClientApp {
    return acp
      .client({ name: "dsh-vscode" })
      .onNotification("session/update", ({ params }) => this.thread.apply(params.update))
      .onRequest("fs/read_text_file", async ({ params }) => ({ content: await documents.read(params.path) }))
      .onRequest("fs/write_text_file", ({ params }) => documents.write(params.path, params.content))
      .onRequest("session/request_permission", async ({ params, signal }) => {
        const optionId = await this.approve(params, signal);
        return { outcome: optionId ? { outcome: "selected", optionId } : { outcome: "cancelled" } };
      })
      .onRequest("elicitation/create", ({ params, signal }) => this.ask(params, signal));
  }

  private async approve(request: acp.RequestPermissionRequest, signal: AbortSignal): Promise<string | undefined> {
    const { thread } = this;
    const index = thread.updateCall(request.toolCall);
    thread.amend(index, { options: request.options });
    const answer = this.waitFor(index, signal);
    // The diff never covers an editor in which the user may be typing.
    const viewColumn = this.focused ? vscode.ViewColumn.Active : vscode.ViewColumn.Beside;
    this.showDiff(index, { viewColumn, preserveFocus: true }).catch(this.report);
    const optionId = await answer;
    thread.amend(index, { options: undefined });
    void this.diffs.close(index);
    return optionId;
  }

  /** dsh's forms have a field `answer`, and `other` for the user's own words if `answer` has choices. */
  private async ask(
    request: acp.CreateElicitationRequest,
    signal: AbortSignal,
  ): Promise<acp.CreateElicitationResponse> {
    const form = request as { requestedSchema?: { properties?: { answer?: { enum?: string[] } } } };
    const choices = form.requestedSchema?.properties?.answer?.enum ?? [];
    const { thread } = this;
    const index = thread.add({ type: "question", text: request.message, choices });
    const answer = (await this.waitFor(index, signal)) ?? "";
    thread.amend(index, { answer });
    const field = choices.length && !choices.includes(answer) ? "other" : "answer";
    return answer ? { action: "accept", content: { [field]: answer } } : { action: "decline" };
  }

  private waitFor(index: number, signal: AbortSignal): Promise<string | undefined> {
    return new Promise((resolve) => {
      const settle = (answer?: string) => {
        if (this.waiting.get(index) === settle) this.waiting.delete(index);
        resolve(answer);
      };
      this.waiting.set(index, settle);
      signal.addEventListener("abort", () => settle());
    });
  }

  private dismissRequests(): void {
    for (const settle of this.waiting.values()) settle();
  }
}

function folders() {
  const [cwd, ...additionalDirectories] = vscode.workspace.workspaceFolders?.map((folder) => folder.uri.fsPath) ?? [];
  if (!cwd) throw new Failure("dsh works in a folder. Open one first.", "openFolder");
  return { cwd, additionalDirectories };
}
