// Lists of cases: filtering, sorting, paging, and the card that shows each one.

const PAGE = 48;
const KINDS = { mistakes: "All mistakes", missed: "Missed", false: "False alarms", mixed: "Mixed up", right: "Right" };
const LISTS = {
  suspects: ["Suspect labels", "The labels most likely to be wrong come first. Open one, then confirm or change it. `mmil dump --table suspects` ranks them all."],
  uncertain: ["To label next", "Those that would teach the model most come first. Open one and choose its label. `mmil dump --table uncertain` ranks them all."],
  unfamiliar: ["Unfamiliar", "These are unlike anything in training, so their scores mean little. The strangest come first."],
};

const classIn = (filters, name) => (filters[name] ? cases.classes.indexOf(filters[name]) : null);

// Scores are those of the class that the list is about, if there is one, and else each case's best.
function scoredClass(filters) {
  return [classIn(filters, "label"), classIn(filters, "predicted")].find((c) => c !== null && c !== cases.none) ?? -1;
}

function matching(filters) {
  const label = classIn(filters, "label"), predicted = classIn(filters, "predicted"), scored = scoredClass(filters);
  const part = Object.keys(SPLITS).indexOf(filters.split), word = filters.filter?.trim().toLowerCase();
  const named = range(cases.classes.length).filter((c) => word && cases.classes[c].toLowerCase().includes(word));
  const corrected = filters.show === "corrected" && new Set(corrections.groups().map(([, [first]]) => first.name));
  const isMissed = (row) => (label === null ? cases.summary[row] & MISSED : !cases.has(row, label, SAID));
  const isFalse = (row) => (predicted === null ? cases.summary[row] & FALSE : cases.lacks(row, predicted));
  const isKind = {
    mistakes: (row) => cases.mistake(row),
    missed: isMissed,
    false: isFalse,
    mixed: (row) => isMissed(row) && isFalse(row),
    right: (row) => !cases.mistake(row) && cases.parts[row] !== UNLABELLED,
    corrected: (row) => corrected.has(cases.names[row]),
  }[filters.show];
  const tests = [
    part >= 0 && ((row) => cases.parts[row] === part),
    label !== null && ((row) => cases.has(row, label, TRUE)),
    predicted !== null && ((row) => cases.has(row, predicted, SAID)),
    isKind,
    filters.min && ((row) => cases.score(row, scored) >= filters.min),
    filters.max && ((row) => cases.score(row, scored) <= filters.max),
    word && ((row) => cases.names[row].toLowerCase().includes(word) || named.some((c) => cases.has(row, c, TRUE) || cases.has(row, c, SAID))),
  ].filter(Boolean);
  const rows = cases.lists[filters.show] ? [...cases.lists[filters.show].keys()] : cases.rows;
  return sorted(rows.filter((row) => tests.every((test) => test(row))), filters.sort, scored);
}

function sorted(rows, order, scored) {
  const keyOf = {
    high: (row) => -cases.score(row, scored),
    low: (row) => cases.score(row, scored),
    name: (row) => cases.names[row].toLowerCase().replace(/\d+/g, (digits) => digits.padStart(20, "0")),
    label: (row) => cases.labels(row, TRUE).join(),
    predicted: (row) => cases.labels(row, SAID).join(),
    split: (row) => cases.parts[row],
  }[order];
  if (!keyOf) return rows;
  return rows.map((row) => [keyOf(row), row]).sort(([a], [b]) => (a > b) - (a < b)).map(([, row]) => row);
}

function labelFields(row) {
  const toned = (name, i) => {
    const c = cases.classes.indexOf(name), tone = cases.has(row, c, TRUE) ? "right" : cases.lacks(row, c) && "wrong";
    return [i > 0 && ", ", el("span", { class: tone }, name)];
  };
  const changed = corrections.made.has(labelGroup(row)) && labelEdit(row)[0]?.action === "changed";
  const truth = cases.labels(row, TRUE).join(", ") || "no label";
  return [
    el("dt", {}, "True"),
    el("dd", { "data-field": "true" }, changed ? [el("s", {}, truth), " ", currentLabels(row).join(", ") || "unknown"] : truth),
    el("dt", {}, "Predicted"),
    el("dd", { "data-field": "predicted" }, cases.labels(row, SAID).map(toned)),
  ];
}

// `filters` are those of the list that the card is in, which the viewer then steps through.
function card(row, filters) {
  const { cover, images } = cases.images(row), name = cases.names[row], scored = scoredClass(filters);
  const [c, score] = scored < 0 ? cases.ranked(row)[0] : [scored, cases.score(row, scored)];
  const badges = [
    cases.mistake(row) && el("b", { class: "wrong" }, cases.mistake(row)),
    cases.lists.unfamiliar?.has(row) && el("b", {}, "Unfamiliar"),
    images.length > 1 && el("b", {}, counted(images.length, "image")),
    labelEdit(row).length && el("b", { class: "edited" }, `Label ${labelEdit(row)[0].action}`),
  ];
  const href = filters === view ? addressOf({ open: name }) : addressOfList({ ...filters, open: name });
  return el("a", { class: "card", href, title: name },
    el("span", { class: "frame" }, images.length && picture(images[cover]), el("span", { class: "badges" }, badges)),
    el("dl", {}, labelFields(row)),
    el("small", {}, cases.lists[filters.show]?.get(row)?.[0] ?? `${Object.values(SPLITS)[cases.parts[row]]} · ${cases.classes[c]}: ${scoreText(score)}`),
    el("small", { class: "name" }, el("bdi", {}, name)));
}

const sampleCards = (filters, count) => matching(filters).slice(0, count).map((row) => card(row, filters));

function fillFilters() {
  const any = ["", "Any"], classes = [any, ...cases.classes.map((name) => [name, name])];
  const lists = Object.keys(cases.lists).map((name) => [name, LISTS[name][0]]), parts = new Set(cases.parts);
  fillOptions($("[name=show]"), [["", "Everything"], ...Object.entries(KINDS), ...lists, ["corrected", "Corrected"]]);
  fillOptions($("[name=split]"), [any, ...Object.entries(SPLITS).filter((_, part) => parts.has(part))]);
  fillOptions($("[name=label]"), classes);
  fillOptions($("[name=predicted]"), classes);
  fillOptions($("[name=class]"), classes.slice(1, cases.known + 1).map(([name], c) => [c ? name : "", name]));
}

function renderGallery() {
  const rows = matching(view), pages = Math.ceil(rows.length / PAGE), page = clamp(Math.trunc(view.page) || 1, 1, pages || 1);
  const all = counted(cases.rows.length, cases.noun), narrowed = rows.length < cases.rows.length;
  fill($("#found"), narrowed ? `${number(rows.length)} of ${all}` : all, narrowed && el("a", { href: addressOfList({}) }, "Show all"));
  const advice = (LISTS[view.show]?.[1] ?? "").split("`").map((text, i) => (i % 2 ? el("code", {}, text) : text));
  const moved = movedThresholds().size && [" Predictions here follow ", el("a", { href: addressOf({ view: "threshold" }) }, "the thresholds that you moved"), "."];
  fill($("#advice"), advice, moved);
  fill($("#gallery"), rows.slice((page - 1) * PAGE, page * PAGE).map((row) => card(row, view)));
  const turn = (to) => (go({ page: to }), scrollTo(0, 0));
  const pageField = el("input", { type: "number", min: 1, max: pages, value: page, onchange: (event) => turn(event.target.value) });
  fill($("#pages"), pages > 1 && [
    el("button", { disabled: page === 1, onclick: () => turn(page - 1) }, "Previous"),
    el("label", {}, "Page", pageField, `of ${number(pages)}`),
    el("button", { disabled: page === pages, onclick: () => turn(page + 1) }, "Next"),
  ]);
}
