// Starts the page.

import { fill, h, messageOf } from "../ui/dom.js";
import { App } from "./app.js";
import { changesPanel } from "./changes.js";
import { loadPlugins } from "./plugins.js";
import { call, connect, takeToken, Unauthorized } from "./server.js";
import { trajectoryPanel } from "./trajectory.js";

const locked = h(
  "main",
  { class: "locked" },
  h("h1", {}, "This tab has no valid token"),
  h("p", {}, "Open the address that ", h("code", {}, "dsh web"), " printed. It changes each time dsh starts."),
  h("p", {}, "Your conversations are safe, and so is what you were typing."),
);

async function start() {
  await takeToken();
  const described = await call("web/describe");
  const agent = connect(() => fill(document.body, locked));
  const app = new App(agent, described);
  app.addPanel(changesPanel(agent));
  app.addPanel(trajectoryPanel);
  const connected = new Promise((resolve) => agent.addEventListener("connection", () => agent.connected && resolve(0)));
  await Promise.all([loadPlugins(app, described), connected]);
  fill(document.body, app.element);
  await app.start();
}

// A new address that differs only in its token does not load the page again by itself.
addEventListener("hashchange", () => takeToken().then(() => location.reload()));
start().catch((error) => {
  fill(document.body, error instanceof Unauthorized ? locked : h("main", { class: "locked" }, messageOf(error)));
});
