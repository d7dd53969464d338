// Shows the approvals and questions that wait, above the prompt box.

/** @import { Approval, Question, Request } from "./types" */
/** @import { Context } from "./thread.js" */
import { drawCounts, drawDiff, shortPath } from "./diff.js";
import { button, fill, h } from "./dom.js";

const UNSEEN = 500; // milliseconds in which a click or a key cannot be meant for a request that has just appeared

export class Requests {
  element = h("section", { class: "requests", "aria-label": "Waiting for you", "aria-live": "polite" });
  /** @type {Request | undefined} */
  #shown;
  #card = h("div");
  #others = h("div", { class: "others" });
  #settled = false;
  #context;

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
    this.element.append(this.#card, this.#others);
    context.session.addEventListener("requests", () => this.#draw(), { signal: context.signal });
    this.#draw();
  }

  /** The question that the prompt box answers. */
  get question() {
    return this.#shown?.type === "question" ? this.#shown : undefined;
  }

  /** Says yes to the approval in sight, and returns whether there was one. */
  accept() {
    if (this.#shown?.type !== "approval") return false;
    if (this.#settled) this.#shown.answer("once");
    return true;
  }

  #draw() {
    const [first, ...others] = this.#context.session.requests;
    this.element.hidden = !first;
    if (first !== this.#shown) this.#drawCard(first);
    const approvals = [first, ...others].filter((request) => request?.type === "approval");
    const acceptAll = () => {
      for (const approval of this.#settled ? approvals : []) approval.answer("once");
    };
    const titles = others.map((request) => h("li", {}, request.type === "approval" ? request.title : request.text));
    this.#others.hidden = !others.length;
    fill(
      this.#others,
      "Also waiting:",
      h("ul", {}, titles),
      approvals.length > 1 && button(`Allow all ${approvals.length}`, acceptAll),
    );
  }

  /** @param {Request | undefined} request */
  #drawCard(request) {
    const hadFocus = this.#card.contains(document.activeElement);
    this.#shown = request;
    this.#settled = false;
    const controls = h("fieldset", { disabled: true });
    if (request?.type === "approval") fill(this.#card, this.#approval(request, controls), controls);
    else fill(this.#card, request && [this.#question(request, controls), controls]);
    setTimeout(() => {
      controls.disabled = false;
      if (this.#shown === request) this.#settled = true;
    }, UNSEEN);
    if (hadFocus) this.#context.edit("");
  }

  /**
   * @param {Approval} approval
   * @param {HTMLElement} controls
   */
  #approval(approval, controls) {
    const { session, markdown } = this.#context;
    const reason = h("input", { placeholder: "Or say what to do instead", "aria-label": "Reason for rejecting" });
    const reject = () => approval.answer("rejected", reason.value.trim());
    reason.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && reject());
    fill(
      controls,
      button("Allow", () => approval.answer("once"), { class: "primary", title: "Ctrl+Enter" }),
      approval.always && button(approval.always.replaceAll("`", ""), () => approval.answer("always")),
      button("Reject", reject),
      reason,
    );
    const named = approval.diffs.length > 1;
    const diffs = approval.diffs.flatMap((diff) => [
      named && h("div", { class: "muted" }, shortPath(diff.path, session.state.cwd), " ", drawCounts([diff])),
      drawDiff(diff),
    ]);
    const repeated = !approval.diffs.length && approval.detail.includes(approval.title);
    return h(
      "div",
      {},
      h("h2", {}, repeated ? "Run this?" : `${approval.title}?`),
      h("div", { class: "subject", tabindex: 0 }, diffs, approval.detail !== "" && markdown.element(approval.detail)),
    );
  }

  /**
   * @param {Question} question
   * @param {HTMLElement} controls
   */
  #question(question, controls) {
    const options = question.options.map((option) => button(option, () => question.answer(option)));
    fill(
      controls,
      options,
      button("Skip", () => question.answer(""), { class: "quiet" }),
    );
    return h("div", { class: "subject", tabindex: 0 }, this.#context.markdown.element(question.text));
  }
}
