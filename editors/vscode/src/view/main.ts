// The chat view. It holds nothing but the text that is being typed.

import type { Item, Status, ToView } from "../messages";
import { element, send } from "./dom";
import { draw } from "./items";

const part = (id: string) => document.getElementById(id)!;
const thread = part("thread");
const prompt = part("prompt") as HTMLTextAreaElement;
const chip = part("context");
let status: Status = { busy: false, pickers: [], commands: [], plan: [] };

function showItems(length: number, changed: [number, Item][]): void {
  while (thread.children.length > length) thread.lastElementChild!.remove();
  while (thread.children.length < length) thread.append(element("div", {}));
  for (const [index, item] of changed) {
    const [old, node] = [thread.children[index]!, draw(item, index)];
    if (old instanceof HTMLDetailsElement && node instanceof HTMLDetailsElement) node.open = old.open;
    old.replaceWith(node);
  }
}

function showStatus(next: Status): void {
  const differs = (key: keyof Status) => JSON.stringify(next[key]) !== JSON.stringify(status[key]);
  if (differs("pickers")) part("pickers").replaceChildren(...next.pickers.flatMap(picker)); // else an open list would close
  if (differs("plan")) showPlan(next);
  status = next;
  for (const { id, currentValue } of status.pickers) {
    const select = document.getElementById(`picker-${id}`) as HTMLSelectElement | null;
    if (select && select.value !== currentValue) select.value = String(currentValue);
  }
  part("stop").hidden = !status.busy;
  part("composer").classList.toggle("busy", status.busy);
  chip.hidden = !status.context;
  chip.textContent = status.context ?? "";
  const { usage } = status;
  const cost = usage?.cost ? ` · ${usage.cost.amount.toFixed(2)} ${usage.cost.currency}` : "";
  part("usage").textContent = usage ? `${Math.ceil((100 * usage.used) / usage.size)}% of context${cost}` : "";
  showCommands();
}

function picker(option: Status["pickers"][number]): HTMLElement[] {
  if (option.type !== "select") return [];
  const select = element("select", { id: `picker-${option.id}`, title: option.name, ariaLabel: option.name });
  let group: HTMLOptGroupElement | undefined;
  for (const { value, name, description } of option.options.flatMap((each) =>
    "group" in each ? each.options : each,
  )) {
    const slash = name.indexOf("/"); // a model goes under its provider
    const label = slash < 0 ? option.name : name.slice(0, slash);
    if (group?.label !== label) group = select.appendChild(element("optgroup", { label }));
    group.append(element("option", { value, title: description ?? "" }, name.slice(slash + 1)));
  }
  select.onchange = () => send({ type: "pick", id: option.id, value: select.value });
  return [select];
}

function showPlan({ plan }: Status): void {
  const [summary, list] = part("plan").children;
  part("plan").hidden = !plan.length;
  summary!.textContent = `Plan: ${plan.filter((entry) => entry.status === "completed").length} of ${plan.length} done`;
  const mark = (state: string) =>
    element("span", { className: `mark ${state}`, role: "img", ariaLabel: state.replace("_", " ") });
  list!.replaceChildren(
    ...plan.map((entry) => element("li", { className: entry.status }, mark(entry.status), entry.content)),
  );
}

function matchingCommands() {
  return status.commands.filter(({ name }) => prompt.value && `/${name}`.startsWith(prompt.value));
}

function complete(name: string): void {
  prompt.value = `/${name} `;
  prompt.focus();
  showCommands();
}

function showCommands(): void {
  const rows = matchingCommands().map(({ name, description }) =>
    element("button", { onclick: () => complete(name) }, element("b", {}, `/${name}`), ` ${description}`),
  );
  part("commands").replaceChildren(...rows);
}

function submit(): void {
  if (!prompt.value.trim()) return;
  send({ type: "prompt", text: prompt.value, withContext: chip.ariaPressed === "true" });
  prompt.value = "";
  showCommands();
  thread.scrollTop = thread.scrollHeight;
}

prompt.oninput = showCommands;
prompt.onkeydown = (event) => {
  const [command] = matchingCommands();
  if (event.isComposing || event.shiftKey) return;
  if (event.key === "Enter") submit();
  else if (event.key === "Tab" && command) complete(command.name);
  else if (event.key === "Escape" && status.busy) send({ type: "stop" });
  else return;
  event.preventDefault();
};
part("send").onclick = submit;
part("stop").onclick = () => send({ type: "stop" });
chip.onclick = () => (chip.ariaPressed = String(chip.ariaPressed !== "true"));
window.onblur = () => send({ type: "focused", focused: false });
window.onfocus = () => {
  send({ type: "focused", focused: true });
  if (document.activeElement === document.body) prompt.focus();
};

window.addEventListener("message", ({ data }: MessageEvent<ToView>) => {
  if (data.type === "focus") return prompt.focus();
  if (data.type === "unsent") return void (prompt.value = [data.text, prompt.value].filter(Boolean).join("\n"));
  const following = thread.scrollHeight - thread.scrollTop - thread.clientHeight < 40;
  showItems(data.length, data.changed);
  showStatus(data.status);
  if (following) thread.scrollTop = thread.scrollHeight;
});
if (document.hasFocus()) prompt.focus();
send({ type: "focused", focused: document.hasFocus() });
send({ type: "ready" });
