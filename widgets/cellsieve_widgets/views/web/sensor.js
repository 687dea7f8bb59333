// Tells the kernel whether its view takes up any room on the page, as it does not in a closed tab.
export default () => {
  const visible = new Set();
  return {
    render({ model, el }) {
      const report = (shown) => {
        visible[shown ? "add" : "delete"](el);
        model.set("shown", visible.size > 0);
        model.save_changes();
      };
      const observer = new ResizeObserver(() => report(el.offsetWidth > 0));
      observer.observe(el);
      return () => {
        observer.disconnect();
        visible.delete(el);
      };
    },
  };
};
