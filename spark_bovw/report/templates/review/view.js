// What the page shows. Users' text reaches it only through textContent, value and title.
const figures = [], groups = [], headings = [];
let selected = new Set(), cursor = 0, anchor = 0;

const isEnlarged = () => !byId("large").hidden;
const openOrAll = (group) => (group.some(isOpen) ? group.filter(isOpen) : group);

function element(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function caption(n) {
  const given = work.answers[n], { label } = images[n], suggested = suggestion(n);
  if (given !== null) return given === SKIPPED ? (label === null ? "skipped" : `stays ${label}`) : given;
  if (suggested === null) return "no label";
  return label === null ? `${suggested}?` : `${label} → ${suggested}?`;
}

function draw(numbers) {
  for (const n of numbers) {
    figures[n].classList.toggle("selected", selected.has(n));
    figures[n].classList.toggle("labelled", Boolean(work.answers[n]));
    figures[n].classList.toggle("skipped", work.answers[n] === SKIPPED);
    figures[n].querySelector("figcaption").textContent = caption(n);
  }
  const given = work.answers.filter(Boolean).length, open = images.filter((_, n) => isOpen(n)).length;
  byId("progress").textContent = `${given} labelled, ${images.length - given - open} ${areDisputed ? "kept" : "skipped"}, ${open} to go`;
  byId("chosen").textContent = selected.size > 1 ? `${selected.size} selected` : "";
  byId("undo").disabled = !work.past.length;
  byId("redo").disabled = !work.future.length;
  byId("save").disabled = !labelled().length;
  byId("rename").disabled = !given && !classes().length && !hasSuggestions;
  groups.forEach(drawHeading);
  if (isEnlarged()) {
    byId("large").firstChild.src = pictures[cursor] ?? "data:,";
    byId("large").lastChild.textContent = `${images[cursor].name} · ${caption(cursor)}`;
  }
}

function drawHeading(members, number) {
  const [title, ...buttons] = headings[number].children;
  title.textContent = `${suggestion(members[0]) ?? `Group ${number + 1}`} (${members.length})`;
  for (const button of buttons) button.disabled = !members.some(isOpen);
}

// Tells the person what an action did that they may not expect. The next action clears it.
function say(text) {
  byId("notice").textContent = text;
}

function drawClasses() {
  const keys = hasDigitKeys() ? KEYS : "";
  byId("other").lastChild.hidden = !keys;
  byId("classes").replaceChildren();
  byId("names").replaceChildren();
  classes().forEach((name, n) => {
    const button = element(byId("classes"), "button", { title: name, onclick: () => answer(() => name) });
    if (n < keys.length) element(button, "kbd", { textContent: keys[n] }).after(" ");
    button.append(name);
    element(byId("names"), "option", { value: name });
  });
}

function drawAll() {
  drawClasses();
  draw(images.keys());
}

// An enlarged image hides the others, so it is then the only one that is selected.
function select(numbers, at = numbers[0], keepsAnchor = false) {
  const before = selected;
  [selected, cursor, anchor] = [new Set(isEnlarged() ? [at] : numbers), at, keepsAnchor ? anchor : at];
  draw([...before, ...selected]);
  figures[cursor].scrollIntoView({ block: "nearest" });
}

function selectUpTo(n) {
  const first = Math.min(anchor, n);
  select(Array.from({ length: Math.abs(n - anchor) + 1 }, (_, step) => first + step), n, true);
}

function enlarge(isWanted = !isEnlarged()) {
  byId("large").hidden = !isWanted;
  select([...selected], cursor);
}

// The image that stands above or below the cursor, also across groups.
function vertical(direction) {
  const here = figures[cursor].getBoundingClientRect();
  let found = cursor, row = null;
  for (let n = cursor + direction; figures[n]; n += direction) {
    const box = figures[n].getBoundingClientRect();
    if (box.top === here.top) continue;
    if (box.top !== (row ??= box.top)) break;
    found = n;
    if ((box.left - here.left) * direction >= 0) break;
  }
  return found;
}

function addGroup(members) {
  const section = element(byId("groups"), "section");
  const row = element(section, "div", { className: "row" }), grid = element(section, "div", { className: "thumbnails" });
  headings.push(row);
  element(row, "h2");
  if (!areDisputed) element(row, "button", { textContent: "Select the rest", onclick: () => select(members.filter(isOpen)) });
  if (!areDisputed && hasSuggestions) element(row, "button", { textContent: "Accept the rest", onclick: () => accept(members.filter(isOpen)) });
  for (const n of members) {
    figures[n] = element(grid, "figure", { title: images[n].name, onclick: (event) => onClick(event, n), ondblclick: () => enlarge(true) });
    element(figures[n], "img", { loading: "lazy", decoding: "async", draggable: false, src: pictures[n] ?? "data:,", alt: pictures[n] ? "" : "The image cannot be read now." });
    element(figures[n], "figcaption");
    element(figures[n], "small", { textContent: images[n].name });
  }
}
