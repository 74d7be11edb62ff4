// The view is a few names and values in the address, so a link shares it, and Back and Forward work.
//
//   view, model, filter                                   the tab, the model's number, the search
//   show, split, label, predicted, min, max, sort, page   the list of pictures
//   open, image, hide                                     the picture that is open, and the layers that are off
//   class, t:CLASS                                        the class whose threshold is shown, and moved thresholds

let view = {};
let addressTimer;

const parseView = (text) => Object.fromEntries(new URLSearchParams(text));

function addressOf(changes) {
  const entries = Object.entries({ ...view, ...changes });
  return `#${new URLSearchParams(entries.filter(([, value]) => value !== "" && value != null))}`;
}

// What a link to another list keeps of this view.
function addressOfList(filters) {
  const kept = Object.keys(view).filter((name) => name === "model" || name === "hide" || name.startsWith("t:"));
  const cleared = Object.keys(view).filter((name) => !kept.includes(name));
  return addressOf({ ...Object.fromEntries(cleared.map((name) => [name, ""])), view: "images", ...filters });
}

function readAddress() {
  clearTimeout(addressTimer);
  const before = view;
  view = location.hash ? parseView(location.hash.slice(1)) : { filter: parseView(location.search).filter };
  render();
  if (before.view !== view.view) scrollTo(0, 0);
}

// A passing change, as in typing or dragging, adds no step to the history. Browsers limit how often it is written.
function go(changes, passing = false) {
  const address = addressOf(changes);
  const write = passing ? history.replaceState : history.pushState;
  view = parseView(address.slice(1));
  clearTimeout(addressTimer);
  const note = () => write.call(history, null, "", address);
  if (passing) addressTimer = setTimeout(note, 100);
  else note();
  render();
}
