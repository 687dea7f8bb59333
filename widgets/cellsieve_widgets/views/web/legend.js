// Names from the data are only ever set as textContent.
function add(parent, tag, className, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  child.textContent = text;
  return child;
}

function render({ model, el }) {
  el.classList.add("cs-legend");
  function draw() {
    const { title = "", entries = [], ramp, ticks } = model.get("content");
    el.replaceChildren();
    add(el, "div", "cs-legend-title", title);
    if (ramp) {
      const scale = add(el, "div", "cs-scale");
      add(scale, "div", "cs-ramp").style.setProperty("--cs-stops", ramp.join());
      const labels = add(scale, "div", "cs-ticks");
      for (const tick of ticks) add(labels, "span", "", tick);
    }
    entries.forEach(({ index, name, color, count }) => {
      const entry = add(el, "button", "cs-entry");
      entry.title = `${name}: ${count} cells\nClick to select these cells, Shift-click to add them`;
      entry.onclick = (event) => model.send({ index, add: event.shiftKey });
      add(entry, "span", "cs-swatch").style.background = color;
      add(entry, "span", "cs-name", name);
      add(entry, "span", "cs-count", count);
    });
  }
  model.on("change:content", draw);
  draw();
}

export default { render };
