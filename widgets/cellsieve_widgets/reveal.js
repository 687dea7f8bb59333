// Scrolls the least that brings this marker, and so what lies under it, into sight.
function render({ model, el }) {
  el.classList.add("cs-reveal");
  // It fires once the marker has a place, as it has not while its tab is still opening.
  const placed = new ResizeObserver(() => {
    if (!el.offsetWidth) return;
    placed.disconnect();
    el.scrollIntoView({ block: "nearest" });
    // The clicked row stays in sight too, unless a map between them leaves no room for both.
    const row = el.closest(".cs-details")?.parentElement.querySelector(".cs-runs .cs-chosen");
    const apart = el.getBoundingClientRect().top - row?.getBoundingClientRect().top;
    if (apart < 0.55 * innerHeight) row.scrollIntoView({ block: "nearest" });
  });
  model.on("msg:custom", () => {
    // Someone who has gone on to another cell of the notebook is left there.
    const whole = el.closest(".cs-workbench") ?? el.closest(".cs-root");
    const { top, bottom } = whole?.getBoundingClientRect() ?? {};
    if (bottom > 0 && top < innerHeight) placed.observe(el);
  });
  return () => placed.disconnect();
}

export default { render };
