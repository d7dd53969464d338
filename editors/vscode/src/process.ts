// One running `dsh`, and the ACP connection to it.

import * as acp from "@agentclientprotocol/sdk";
import { spawn } from "node:child_process";
import { homedir } from "node:os";
import { Readable, Writable } from "node:stream";
import * as vscode from "vscode";
import { version } from "../package.json";
import type { Remedy } from "./messages";

const LONGEST_MESSAGE = 256 * 2 ** 20;
const EXIT_DEADLINE_MS = 10_000;

export class Failure extends Error {
  constructor(
    message: string,
    readonly remedy?: Remedy,
  ) {
    super(message);
  }
}

export class Dsh {
  readonly agent: acp.ClientContext;
  /** Resolves, with the cause, once the process is gone. */
  readonly ended: Promise<Failure>;
  private readonly connection: acp.ClientConnection;
  private readonly child;

  constructor(client: acp.ClientApp, cwd: string, keys: Record<string, string>, log: vscode.OutputChannel) {
    const settings = vscode.workspace.getConfiguration("dsh");
    const command = (settings.get<string>("command") || "dsh").replace(/^~(?=\/)/, homedir);
    const env = { ...process.env, ...settings.get<Record<string, string>>("env"), ...keys };
    const child = (this.child = spawn(command, settings.get<string[]>("args") ?? [], { cwd, env }));
    let lastWords = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      log.append(text);
      lastWords = (lastWords + text).slice(-2000);
    });
    this.ended = new Promise((resolve) => {
      child.on("error", ({ message }) => {
        resolve(new Failure(`Cannot start ${command} (${message}). Run "dsh setup vscode" in a terminal.`, "settings"));
      });
      child.on("close", (code, signal) =>
        resolve(new Failure(`dsh has ended (${signal ?? code}).\n${lastWords}`.trim())),
      );
    });
    const input = Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>;
    const stream = acp.ndJsonStream(Writable.toWeb(child.stdin), input, { maxMessageBytes: LONGEST_MESSAGE });
    this.connection = client.connect(stream);
    this.agent = this.connection.agent;
    void this.connection.closed.then(() => this.stop());
  }

  async initialize(): Promise<void> {
    await this.explained(
      this.agent.request("initialize", {
        protocolVersion: acp.PROTOCOL_VERSION,
        clientInfo: { name: "dsh-vscode", version },
        clientCapabilities: {
          fs: { readTextFile: true, writeTextFile: true },
          elicitation: { form: {} },
          session: { notices: {} },
        },
      }),
    );
  }

  /** A request that fails because the process has ended says why it has. */
  async explained<T>(request: Promise<T>): Promise<T> {
    try {
      return await request;
    } catch (error) {
      throw this.connection.signal.aborted ? await this.ended : error;
    }
  }

  /** dsh closes its sessions and ends its children when its input ends. */
  async stop(): Promise<void> {
    this.child.stdin.end();
    const deadline = setTimeout(() => this.child.kill("SIGKILL"), EXIT_DEADLINE_MS);
    await this.ended;
    clearTimeout(deadline);
  }
}
