// The browser's half of BokehPane. Each view asks the kernel for the current document, so a
// reloaded page is live again and nothing large is kept in the widget's saved state.

function loadBokeh(model) {
  return (globalThis.cellsieveBokeh ??= new Promise((resolve) => {
    model.on("msg:custom", (message, [source]) => {
      if (message.type !== "library") return;
      const scope = {}; // A private copy, clear of any other BokehJS on the page.
      new Function(new TextDecoder().decode(source)).call(scope);
      scope.Bokeh.set_log_level("warn");
      // Bokeh takes a button held still for 300 ms as a long press, and drops the lasso that follows.
      scope.Bokeh.require("core/ui_gestures").UIGestures.press_threshold = 1e9;
      resolve(scope.Bokeh);
    });
    model.send({ type: "library" });
  }));
}

const bytesOf = (view) => view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);
const inline = (_, value) => value?.to_base64?.() ?? value;

// Only the last change of a property, or the last event of a kind, is worth sending.
const subject = (event) =>
  event.kind === "MessageSent"
    ? `${event.msg_data.origin?.id} ${event.msg_data.event_name}`
    : `${event.model?.id}.${event.attr}`;

function render({ model, el }) {
  el.classList.add("cs-plot");
  const view = Math.random().toString(36).slice(2);
  const outbox = new Map();
  let Bokeh = null;
  let shown = null;
  let awaitingReply = false;
  let inbox = Promise.resolve();

  // One patch at a time, so that a spinning wheel cannot queue up work in the kernel.
  function flush() {
    if (awaitingReply || !outbox.size) return;
    const patch = shown.doc.create_json_patch([...outbox.values()]);
    outbox.clear();
    awaitingReply = true;
    const message = { type: "patch", view, id: shown.id, patch: JSON.stringify(patch, inline) };
    try {
      model.send(message);
    } catch {
      awaitingReply = false; // The kernel has gone, as it does when a Voilà page closes.
    }
  }

  function remove() {
    if (!shown) return;
    shown.views.clear();
    const { documents } = Bokeh.require("document");
    documents.splice(documents.indexOf(shown.doc), 1);
    outbox.clear();
    shown = null;
    delete el.dataset.ready;
  }

  async function receive(message, views) {
    const buffers = new Map(message.buffers?.map((id, i) => [id, bytesOf(views[i])]));
    if (message.type === "document" && (message.view ?? view) === view) {
      // Not before now: the kernel of a widget from a saved notebook would never answer.
      Bokeh = await loadBokeh(model);
      await stroke;
      flush();
      remove();
      const doc = Bokeh.require("document").Document.from_json(JSON.parse(message.content), [], buffers);
      doc.idle.connect(() => (el.dataset.ready = "true"));
      doc.on_change((event) => {
        if (!event.sync || shown?.doc !== doc) return;
        outbox.delete(subject(event));
        outbox.set(subject(event), event);
        setTimeout(flush, 30);
      });
      shown = { id: message.id, doc, views: { clear() {} } };
      shown.views = await Bokeh.embed.add_document_standalone(doc, el);
    } else if (message.type === "patch" && message.id === shown?.id) {
      shown.doc.apply_json_patch(JSON.parse(message.content), buffers);
      el.dataset.patches = Number(el.dataset.patches ?? 0) + 1;
    } else if (message.type === "applied" && message.view === view) {
      awaitingReply = false;
      flush();
    }
  }

  // A plot that is redrawn under a held button loses the stroke, so news waits for its release.
  const listening = new AbortController();
  const options = { capture: true, signal: listening.signal };
  let stroke = Promise.resolve();
  let endStroke = () => {};
  const beginStroke = () => {
    endStroke();
    stroke = new Promise((resolve) => (endStroke = resolve));
  };
  el.addEventListener("pointerdown", beginStroke, options);
  for (const name of ["pointerup", "pointercancel", "blur"]) {
    // Bokeh's own handler must see the release first.
    window.addEventListener(name, (event) => {
      if (name !== "blur" || event.target === window) setTimeout(endStroke);
    }, options);
  }

  const listener = (message, views) => {
    inbox = inbox.then(() => receive(message, views)).catch(console.error);
  };
  model.on("msg:custom", listener);
  const pull = () => model.send({ type: "pull", view });
  // Bokeh reads the theme's colours only as it paints.
  const theme = new MutationObserver(pull);
  theme.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
  pull();
  return () => {
    theme.disconnect();
    model.off("msg:custom", listener);
    listening.abort();
    remove();
  };
}

export default { render };
