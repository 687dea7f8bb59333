// One page of a table that the kernel sorts. Its text is only ever set as textContent.
function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function render({ model, el }) {
  el.classList.add("cs-grid");
  function draw() {
    const { columns = [], rows = [], tones, pickable, sorted, ascending, chosen, place, first, last } = model.get("page");
    // Drawing again must cost the user neither their place in a long table nor the keyboard's.
    const stops = () => [...el.querySelectorAll("button, tr[tabindex]")];
    const focused = stops().indexOf(document.activeElement);
    const scrollTop = el.querySelector(".cs-scroll")?.scrollTop ?? 0;
    el.replaceChildren();
    if (!columns.length) return;
    const scroller = add(el, "div", { className: "cs-scroll" });
    const table = add(scroller, "table");
    const header = add(add(table, "thead"), "tr");
    columns.forEach(({ title, hint, numeric }, index) => {
      const cell = add(header, "th", { className: numeric ? "cs-number" : "" });
      if (index === sorted) cell.ariaSort = ascending ? "ascending" : "descending";
      add(cell, "button", { textContent: title, title: hint, onclick: () => model.send({ sort: index }) });
    });
    const body = add(table, "tbody");
    rows.forEach((values, index) => {
      const pick = () => model.send({ pick: index });
      const row = add(body, "tr", { className: index === chosen ? "cs-chosen" : "" });
      if (pickable) Object.assign(row, { tabIndex: 0, onclick: pick, onkeydown: (event) => event.key === "Enter" && pick() });
      if (tones.length) row.dataset.tone = tones[index];
      values.forEach((value, at) =>
        add(row, "td", { textContent: value, title: value, className: columns[at].numeric ? "cs-number" : "" }),
      );
    });
    if (!(first && last && rows.length)) {
      const pager = add(el, "div", { className: "cs-pager" });
      add(pager, "span", { className: "cs-help", textContent: place });
      add(pager, "button", { textContent: "Previous", disabled: first, onclick: () => model.send({ turn: -1 }) });
      add(pager, "button", { textContent: "Next", disabled: last, onclick: () => model.send({ turn: 1 }) });
    }
    scroller.scrollTop = scrollTop;
    stops()[focused]?.focus({ preventScroll: true });
  }
  model.on("change:page", draw);
  draw();
}

export default { render };
