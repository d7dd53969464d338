// Runs a page that the agent made, in a frame that has no origin and no network.

/** @import { AnswerItem, CallItem } from "./types" */
/** @import { Context } from "./thread.js" */
import { button, h } from "./dom.js";

const SAVE_DELAY = 250; // milliseconds, so that a slider is logged once
const MAX_HEIGHT = 640; // pixels

/**
 * @param {CallItem} call
 * @param {Context} context
 */
export function drawPage(call, context) {
  const { showBeside } = context.surroundings;
  const status = h("span", { class: "muted", role: "status" }, lastSave(call, context) ? "Saved" : "");
  const holder = h("div", {}, frameFor(call, context, status));
  const beside = button("Open beside", () => showBeside?.(call.title, frameFor(call, context, status)), {
    class: "quiet",
  });
  return h(
    "figure",
    { class: "page" },
    h("figcaption", {}, h("b", {}, call.title), status, showBeside && beside),
    holder,
  );
}

/**
 * @param {CallItem} call
 * @param {Context} context
 * @returns {AnswerItem | undefined}
 */
function lastSave(call, { session }) {
  const saves = [...session.items.values()]
    .filter((item) => item.type === "AnswerItem")
    .filter((item) => item.call === call.id);
  return saves.sort((one, other) => one.seq - other.seq).at(-1);
}

/**
 * @param {CallItem} call
 * @param {Context} context
 * @param {HTMLElement} status
 */
function frameFor(call, context, status) {
  const { agent, session, surroundings } = context;
  const frame = h("iframe", { title: call.title, sandbox: "allow-scripts allow-forms", src: surroundings.frameUrl });
  let timer = 0;

  /** @param {unknown} value */
  async function save(value) {
    const saved = await agent.call(session, "_dsh/save", { callId: call.id, value });
    status.textContent = saved ? "Saved. It goes with your next message." : "Not saved";
  }

  /** @param {MessageEvent} event */
  function hear({ data }) {
    if (typeof data?.height === "number") frame.style.height = `${Math.min(data.height, MAX_HEIGHT)}px`;
    if (typeof data?.save !== "string") return;
    clearTimeout(timer);
    timer = window.setTimeout(() => save(JSON.parse(data.save)), SAVE_DELAY);
  }

  // Only the first load is our own frame. The page gets one end of a channel, and nothing else of the app.
  frame.addEventListener(
    "load",
    () => {
      const text = lastSave(call, context)?.text;
      const saved = text ? JSON.parse(text.slice(text.indexOf("\n"))) : null;
      const channel = new MessageChannel();
      channel.port1.onmessage = hear;
      frame.contentWindow?.postMessage({ html: String(call.arguments.html), saved }, "*", [channel.port2]);
    },
    { once: true },
  );
  return frame;
}
