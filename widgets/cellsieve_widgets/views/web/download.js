function render({ model, el }) {
  const view = Math.random().toString(36).slice(2);
  const button = el.appendChild(document.createElement("button"));
  button.className = "cs-download";
  button.textContent = model.get("label");
  button.title = model.get("hint");
  button.onclick = () => {
    button.disabled = true;
    model.send({ view });
  };
  model.on("msg:custom", (message, [content]) => {
    if (message.view !== view) return;
    button.disabled = false;
    if (!content) return;
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([content]));
    link.download = message.name;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  });
}

export default { render };
