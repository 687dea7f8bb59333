// Appended to each widget's script, whose default export is then called `own`.
// anywidget drops every message to a widget whose script took over two seconds to load.
// Such a widget takes its messages past that gate, and asks for the state that it missed.
async function initialize({ model }) {
  const widget = await model.widget_manager.get_model(model.get("_own_id"));
  widget._handle_comm_msg({ content: { data: {} } }).catch(() => {
    const plain = Object.getPrototypeOf(widget.constructor.prototype);
    widget.comm?.on_msg(plain._handle_comm_msg.bind(widget));
    widget.comm?.send({ method: "request_state" }, widget.callbacks());
  });
}

export default () => ({ ...(typeof own === "function" ? own() : own), initialize });
