// The page's half of web_sizes.py.

export default function ({ h, call, addPanel, addToolView }) {
  function chart(sizes) {
    const max = Math.max(...Object.values(sizes));
    const rows = Object.entries(sizes).map(([name, value]) => h("label", {}, h("meter", { value, max }), ` ${name}`));
    return h(
      "div",
      {},
      rows.map((row) => h("div", {}, row)),
    );
  }

  addToolView("largest_files", (item) => chart(JSON.parse(item.result)));
  addPanel({ title: "Sizes", draw: async (session) => chart(await call("sizes", { cwd: session.state.cwd })) });
}
