// How each item of a thread looks.

import type { Call, Item, Question } from "../messages";
import { button, element, markdown, send } from "./dom";

const REMEDIES = { setKey: "Set API Key", settings: "Open Settings", openFolder: "Open Folder" };

export function draw(item: Item, index: number): HTMLElement {
  const className = item.type;
  switch (item.type) {
    case "user": {
      const chips = item.attachments.map((name) => element("span", { className: "chip" }, name));
      return element("div", { className }, element("div", {}, item.text), ...chips);
    }
    case "agent":
      return element("div", { className }, markdown(item.text));
    case "thought":
      return element("details", { className }, element("summary", {}, "Thinking"), markdown(item.text));
    case "notice":
      return element("div", { className }, item.text);
    case "error": {
      const { text, remedy } = item;
      const action = remedy && button(REMEDIES[remedy], "", { type: "remedy", remedy });
      return element("div", { className, role: "alert" }, element("div", {}, text), action);
    }
    case "call":
      return call(item, index);
    case "question":
      return question(item, index);
  }
}

function call({ title, status, text, location, hasDiff, options }: Call, index: number): HTMLElement {
  const heading = [
    element("span", { className: `mark ${status}`, role: "img", ariaLabel: status.replace("_", " ") }),
    element("span", { className: "title", title }, title),
    hasDiff
      ? button("Diff", "link", { type: "diff", index })
      : location && button("Open", "link", { type: "file", index }),
  ];
  if (!options) {
    const body = text && markdown(text);
    return element("details", { className: "call" }, element("summary", {}, ...heading), body);
  }
  const answers = options.map(({ optionId, name, kind }) => {
    const label = hasDiff && kind === "allow_once" ? "Accept" : name;
    return button(label, kind === "allow_once" ? kind : `secondary ${kind}`, {
      type: "answer",
      index,
      answer: optionId,
    });
  });
  return card(element("div", { className: "heading" }, ...heading), text && markdown(text), row(...answers));
}

function question({ text, choices, answer }: Question, index: number): HTMLElement {
  if (answer !== undefined) return element("div", { className: "notice" }, `${text}\n${answer || "Not answered."}`);
  const input = element("input", { placeholder: "Your answer", ariaLabel: "Your answer" });
  input.onkeydown = ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing && input.value.trim()) send({ type: "answer", index, answer: input.value });
  };
  const buttons = choices.map((choice) => button(choice, "", { type: "answer", index, answer: choice }));
  return card(
    markdown(text),
    input,
    row(...buttons, button("Skip", "secondary", { type: "answer", index, answer: "" })),
  );
}

function card(...children: (Node | string)[]): HTMLElement {
  return element("div", { className: "request" }, ...children);
}

function row(...children: Node[]): HTMLElement {
  return element("div", { className: "row" }, ...children);
}
