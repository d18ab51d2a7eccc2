// Streamlit sends a text area's value only on blur or Ctrl+Enter, and the browser's Back button causes neither.
// So this presses Ctrl+Enter after each pause in typing.
if (!window.streamxCommitsTextAreas) {
  window.streamxCommitsTextAreas = true;
  let timer;
  document.addEventListener("input", ({ target, isComposing }) => {
    if (!target.matches("[data-testid=stTextArea] textarea")) return;
    clearTimeout(timer);
    const keystroke = new KeyboardEvent("keydown", { key: "Enter", ctrlKey: true, bubbles: true });
    if (!isComposing) timer = setTimeout(() => target.dispatchEvent(keystroke), 400);
  });
}
