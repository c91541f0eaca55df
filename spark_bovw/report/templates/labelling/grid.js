// The grid of images that `review` and `serve` share. Each page gives its `images`, `work`,
// `drawFigure` and `drawFrame`. Users' text reaches it only through textContent, value and title.
const figures = [], groups = [];
const UNREADABLE = "The image cannot be read now.";
let selected = new Set(), cursor = 0, anchor = 0;

const isEnlarged = () => !byId("large").hidden;
const openOrAll = (group) => (group.some(isOpen) ? group.filter(isOpen) : group);

function element(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function draw(numbers) {
  for (const n of numbers) {
    figures[n].classList.toggle("selected", selected.has(n));
    figures[n].classList.toggle("skipped", work.answers[n] === SKIPPED);
    drawFigure(n);
  }
  byId("chosen").textContent = selected.size > 1 ? `${selected.size} selected` : "";
  byId("undo").disabled = !work.past.length;
  byId("redo").disabled = !work.future.length;
  drawFrame();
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

function addFigure(n, grid, picture) {
  figures[n] = element(grid, "figure", { title: images[n].name, onclick: (event) => onClick(event, n), ondblclick: () => enlarge(true) });
  element(figures[n], "img", { loading: "lazy", decoding: "async", draggable: false, src: picture ?? "data:,", alt: picture ? "" : UNREADABLE });
  element(figures[n], "figcaption");
  element(figures[n], "small", { textContent: images[n].name });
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
  figures[cursor]?.scrollIntoView({ block: "nearest" });
}

function selectUpTo(n) {
  const first = Math.min(anchor, n);
  select(Array.from({ length: Math.abs(n - anchor) + 1 }, (_, step) => first + step), n, true);
}

function enlarge(isWanted = !isEnlarged()) {
  if (!figures.length) return;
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
