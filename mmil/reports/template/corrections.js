// The user's corrections, as the rows of the table that --corrections reads.
//
// Rows are kept in groups: one for a case's whole label, and one for all that was done to an image's boxes.
// A group made here replaces the one that the model was given. Each has its own place in the browser's storage,
// so that two tabs do not undo each other's work.

const COLUMNS = ["name", "image", "digest", "action", "label", "x0", "y0", "x1", "y1"];
const groupOf = (row) => `${row.box ? "boxes" : "label"}:${row.digest}:${row.image || row.name}`;

class Corrections {
  constructor(cases) {
    this.prefix = `mmil:${cases.key}:`;
    this.given = Map.groupBy(cases.given, groupOf);
    this.made = new Map();
    this.load();
  }

  // Storage can be full, or be turned off.
  stored(use) {
    try {
      use(localStorage);
    } catch {
      this.unsaved = true;
    }
  }

  load() {
    this.stored((storage) => {
      const keys = Object.keys(storage).filter((key) => key.startsWith(this.prefix)).sort();
      this.made = new Map(keys.map((key) => [key.slice(this.prefix.length), JSON.parse(storage.getItem(key))]));
    });
  }

  get = (group) => this.made.get(group) ?? this.given.get(group) ?? [];

  // Without rows, it goes back to what the model was given.
  set(group, rows) {
    const key = this.prefix + group, undone = !rows || !(rows.length || this.given.has(group));
    if (undone) this.made.delete(group);
    else this.made.set(group, rows);
    this.stored((storage) => (undone ? storage.removeItem(key) : storage.setItem(key, JSON.stringify(rows))));
  }

  groups = () => [...new Map([...this.made, ...this.given, ...this.made])].filter(([, rows]) => rows.length);

  table() {
    const rows = this.groups().flatMap(([, rows]) => rows);
    const cells = rows.map((row) => [row.name, row.image ?? "", row.digest, row.action, row.label, ...(row.box ?? ["", "", "", ""])]);
    return [COLUMNS, ...cells].map((line) => `${line.map(csvCell).join(",")}\n`).join("");
  }
}

// As data/tables.py writes it: text that a spreadsheet would run as a formula starts with an apostrophe.
function csvCell(value) {
  const text = /^'*[=+\-@\t\r]/.test(value) && !/^[+-]?\d+(\.\d+)?$/.test(value) ? `'${value}` : `${value}`;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

const labelGroup = (row) => groupOf({ digest: cases.digests[row], name: cases.names[row] });
const labelEdit = (row) => corrections.get(labelGroup(row));

// A case's labels as the user has left them. Where it has none, or the user can't tell, the list is empty.
function currentLabels(row) {
  return labelEdit(row).length ? labelEdit(row).map((each) => each.label).filter(Boolean) : cases.labels(row, TRUE);
}

function setLabels(row, labels) {
  const before = cases.labels(row, TRUE), same = labels.length === before.length && labels.every((name) => before.includes(name));
  const common = { name: cases.names[row], digest: cases.digests[row], action: same ? "confirmed" : "changed" };
  corrections.set(labelGroup(row), (labels.length ? labels : [""]).map((label) => ({ ...common, label })));
}

// Where a case may have several classes, this turns one on or off. Otherwise it replaces the label.
function chooseLabel(row, name) {
  const none = cases.classes[cases.none], others = currentLabels(row).filter((each) => each !== none);
  if (cases.atMostOne || name === none) return setLabels(row, [name]);
  const labels = others.includes(name) ? others.filter((each) => each !== name) : [...others, name];
  setLabels(row, labels.length ? labels : [none]);
}

function downloadCorrections() {
  const href = URL.createObjectURL(new Blob(["\ufeff", corrections.table()], { type: "text/csv" }));
  el("a", { href, download: "corrections.csv" }).click();
}

function renderCorrections() {
  const groups = corrections.groups(), rowOf = new Map(groups.length ? cases.names.map((name, row) => [name, row]) : []);
  const isTest = ([group, [first]]) => group.startsWith("label") && first.action === "changed" && cases.parts[rowOf.get(first.name)] === TEST;
  const tests = groups.filter(isTest).length;
  fill($("#test-edits"), tests && `You changed ${counted(tests, "test label")} after seeing predictions. The next report will say so, as that can flatter the model.`);
  $("#download").disabled = !groups.length;
  $("#unsaved").hidden = !corrections.unsaved;
  const line = ([group, rows]) => {
    const { name } = rows[0], row = rowOf.get(name), isNew = corrections.made.has(group);
    const boxes = () => rows.map((each) => `${each.label} box ${each.action}`).join(", ");
    const label = () => `${rows[0].action === "changed" ? "changed to" : "confirmed as"} ${rows.map((each) => each.label || "unknown").join(", ")}`;
    const undo = () => (corrections.set(group, isNew ? null : []), render());
    return el("tr", {},
      el("td", {}, row === undefined ? name : el("a", { href: addressOf({ open: name }) }, name)),
      el("td", {}, row !== undefined && Object.values(SPLITS)[cases.parts[row]]),
      el("td", {}, rows[0].box ? boxes() : label(), !isNew && el("small", {}, " (already given to the model)")),
      el("td", {}, el("button", { onclick: undo }, "Undo")));
  };
  const head = el("tr", {}, ["file", "split", "correction", ""].map((text) => el("th", {}, text)));
  fill($("#corrections"), groups.length ? [head, groups.map(line)] : el("tr", {}, el("td", {}, "None yet.")));
}
