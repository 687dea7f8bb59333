// Tick boxes with a note each, and a search box when there are many. Names stay text.
const MOST_WITHOUT_SEARCH = 12;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function render({ model, el }) {
  const search = make("input", { type: "search", placeholder: "Search" });
  const list = make("div", { className: "cs-options", role: "group", ariaLabel: model.get("title") });
  el.classList.add("cs-checklist");
  el.append(make("div", { className: "cs-label" }, model.get("title")), search, list);
  const boxes = () => [...list.querySelectorAll("input")];

  function tick() {
    const checked = new Set(model.get("checked"));
    boxes().forEach((box, index) => (box.checked = checked.has(index)));
    showTicked();
  }

  // Only the list scrolls, and only if no tick is in sight.
  function showTicked() {
    const rows = [...list.querySelectorAll("label:has(:checked)")];
    const below = (row) => row.getBoundingClientRect().top - list.getBoundingClientRect().top;
    const inSight = (row) => below(row) >= 0 && below(row) + row.offsetHeight <= list.offsetHeight;
    if (rows.length && !rows.some(inSight)) list.scrollTop += below(rows[0]) - list.clientHeight / 3;
  }

  function fill() {
    const options = model.get("options");
    const row = ([name, note]) =>
      make("label", { title: name },
        make("input", { type: "checkbox" }), make("span", {}, name), make("small", {}, note));
    list.replaceChildren(...options.map(row));
    search.value = "";
    search.hidden = options.length <= MOST_WITHOUT_SEARCH;
    tick();
  }

  search.addEventListener("input", () => {
    const wanted = search.value.toLowerCase();
    for (const row of list.children) row.hidden = !row.title.toLowerCase().includes(wanted);
  });
  list.addEventListener("change", () => {
    model.set("checked", boxes().flatMap((box, index) => (box.checked ? [index] : [])));
    model.save_changes();
  });
  model.on("change:options", fill);
  model.on("change:checked", tick);
  fill();
  // Before it is laid out, a list cannot scroll.
  const observer = new ResizeObserver(showTicked);
  observer.observe(list);
  return () => observer.disconnect();
}

export default { render };
