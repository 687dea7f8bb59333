// Python text with a button that copies it.
function render({ model, el }) {
  const code = document.createElement("pre");
  const button = document.createElement("button");
  button.className = "jupyter-button";
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(code);
    // Pages served over plain HTTP have no clipboard; the text is then left selected.
    await navigator.clipboard?.writeText(model.get("value"));
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  });

  function show() {
    code.textContent = model.get("value");
    button.textContent = "Copy";
  }

  el.classList.add("cs-code");
  el.append(button, code);
  model.on("change:value", show);
  show();
}

export default { render };
