// Keeps a text for as long as the browser's tab lives, and hands it to the next kernel.
function render({ model }) {
  const key = `cs-forms ${model.get("store")}`;
  const kept = sessionStorage.getItem(key);
  if (kept) model.send(kept);
  model.on("change:forms", () => sessionStorage.setItem(key, model.get("forms")));
}

export default { render };
