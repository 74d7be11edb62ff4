// Start the page, and draw the view that the address names.

const DATA = JSON.parse($("#data").textContent);
const models = await Promise.all(DATA.models.map(Cases.of));
let cases, corrections;

function renderSummary() {
  for (const element of $$("[data-model]:not([hidden]) [data-sample]")) {
    const filters = { ...parseView(element.dataset.sample), filter: view.filter };
    fill(element, sampleCards(filters, filters.show === "right" ? 6 : 12));
  }
}

function render() {
  const tabs = $$("[data-tab]"), tab = (tabs.find((each) => each.dataset.tab === view.view) ?? tabs[0]).dataset.tab;
  const model = models[Number(view.model)] ?? models[0], word = view.filter?.trim().toLowerCase() ?? "";
  if (model !== cases) {
    corrections = new Corrections((cases = model));
    fillFilters();
  }
  for (const link of tabs) {
    link.href = addressOf({ view: link.dataset.tab, open: "", image: "" });
    link.ariaCurrent = link.dataset.tab === tab;
  }
  for (const element of $$("[data-view]")) element.hidden = element.dataset.view !== tab;
  for (const element of $$("[data-model]")) element.hidden = models[Number(element.dataset.model)] !== model;
  for (const element of $$("[data-tags]")) {
    element.toggleAttribute("hidden", !element.dataset.tags.toLowerCase().includes(word));
    if (word && element.matches("details")) element.open = true;
  }
  for (const control of $$("[data-bind]")) {
    if (control.value !== (view[control.name] ?? "")) control.value = view[control.name] ?? "";
  }
  for (const control of $$("[data-layer]")) {
    control.ariaPressed = !document.body.classList.toggle(`no-${control.dataset.layer}`, Boolean(view.hide?.split(",").includes(control.dataset.layer)));
  }
  if (!cases) return;
  cases.decide(tab === "summary" ? new Map() : movedThresholds());
  fill($("#corrections-count"), corrections.made.size && number(corrections.made.size));
  renderViewer();
  if (!opened) ({ summary: renderSummary, images: renderGallery, threshold: renderThreshold, corrections: renderCorrections })[tab]?.();
}

for (const control of $$("[data-bind]")) {
  control.addEventListener("input", () => {
    const searching = control.name === "filter" && $("[data-view=summary]:not([hidden]), [data-view=threshold]:not([hidden]), [data-view=corrections]:not([hidden])");
    go({ [control.name]: control.value, page: "", ...(searching && { view: "images" }) }, control.matches("input"));
  });
}

addEventListener("click", ({ target }) => {
  if (target.matches("[data-layer]")) toggleLayer(target.dataset.layer);
  if (target.matches("[data-copy]")) {
    getSelection().selectAllChildren(target.previousElementSibling);
    navigator.clipboard?.writeText(target.previousElementSibling.textContent);
  }
});

addEventListener("keydown", (event) => {
  if (opened) return viewerKey(event);
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  $("#filter").focus();
});

if (models.length) {
  $("#previous").onclick = () => step(-1);
  $("#next").onclick = () => step(1);
  $("#close").onclick = closeViewer;
  $("#stage").onpointerdown = (event) => event.button || (drawing ? dragBox : zoom)(event);
  $("#viewer").oncancel = (event) => {
    event.preventDefault();
    if (!drawing) return closeViewer();
    drawing = null;
    render();
  };
  $("#threshold-slider").oninput = $("#threshold-value").oninput = ({ target }) => moveThreshold(target.value);
  $("#threshold-reset").onclick = () => go(Object.fromEntries(cases.classes.map((name) => [`t:${name}`, ""])));
  $("#download").onclick = downloadCorrections;
  addEventListener("storage", () => (corrections.load(), render()));
}

addEventListener("popstate", readAddress);
readAddress();
document.body.dataset.ready = "";
