// The code is selected as well, since a page that came over plain HTTP has no clipboard.
document.querySelector(".copy").addEventListener("click", async () => {
  const [code, status] = ["pre", "[role=status]"].map((name) => document.querySelector(`#repeat ${name}`));
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    status.textContent = "Copied.";
  } catch {
    status.textContent = "Selected. Copy it with your keyboard.";
  }
});
