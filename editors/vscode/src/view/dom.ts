import MarkdownIt from "markdown-it";
import type { FromView } from "../messages";

declare function acquireVsCodeApi(): { postMessage(message: FromView): void };

export const send = acquireVsCodeApi().postMessage;

// The model's text is never HTML, loads no image, and links only to the web.
const parser = new MarkdownIt({ html: false }).disable("image");
parser.validateLink = (url) => /^https?:\/\//i.test(url);

/** A string among the children is text. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]>,
  ...children: (Node | string | false | undefined)[]
): HTMLElementTagNameMap[Tag] {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child): child is Node | string => Boolean(child)));
  return node;
}

export function button(label: string, className: string, message: FromView): HTMLElement {
  const onclick = (event: Event) => {
    event.preventDefault(); // inside a summary, it would also fold
    send(message);
  };
  return element("button", { className, onclick }, label);
}

export function markdown(text: string): HTMLElement {
  return element("div", { className: "markdown", innerHTML: parser.render(text) });
}
