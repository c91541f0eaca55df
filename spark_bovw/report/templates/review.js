"use strict";
// Users' text reaches the page only through textContent, value and title.
const byId = (id) => document.getElementById(id);
const { id, images, pictures, cells, notSafe } = JSON.parse(byId("data").textContent);
const SKIPPED = false, KEYS = "1234567890", STORE = `spark-bovw review ${id}`;
const modelCells = new Map(cells), figures = [], groups = [];

// For each image a label, SKIPPED or null; the classes that were typed; and what undo restores.
let work = { answers: images.map(() => null), added: [], history: [] };
let selected = new Set(), cursor = 0, anchor = 0;

function stored(action) {
  try { return action(localStorage); } catch { byId("warning").hidden = false; }
}

function element(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

const classes = () => [...modelCells.keys(), ...work.added];
const isOpen = (n) => work.answers[n] === null;
const openOrAll = (group) => (group.some(isOpen) ? group.filter(isOpen) : group);

function caption(n) {
  const answer = work.answers[n], { label, suggested } = images[n];
  if (answer !== null) return answer === SKIPPED ? "skipped" : answer;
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
  const labelled = work.answers.filter(Boolean).length, open = images.filter((_, n) => isOpen(n)).length;
  byId("progress").textContent = `${labelled} labelled, ${images.length - labelled - open} skipped, ${open} to go`;
  byId("undo").disabled = !work.history.length;
  byId("save").disabled = !labelled;
  if (!byId("large").hidden) {
    byId("large").firstChild.src = pictures[cursor] ?? "data:,";
    byId("large").lastChild.textContent = `${images[cursor].name} · ${caption(cursor)}`;
  }
}

function drawClasses() {
  byId("classes").replaceChildren();
  byId("names").replaceChildren();
  classes().forEach((name, n) => {
    const button = element(byId("classes"), "button", { title: name, onclick: () => answer(() => name) });
    if (n < KEYS.length) element(button, "kbd", { textContent: KEYS[n] }).after(" ");
    button.append(name);
    element(byId("names"), "option", { value: name });
  });
}

function select(numbers, at = numbers[0], keepsAnchor = false) {
  const before = selected;
  [selected, cursor, anchor] = [new Set(numbers), at, keepsAnchor ? anchor : at];
  draw([...before, ...selected]);
  figures[cursor].scrollIntoView({ block: "nearest" });
}

function selectUpTo(n) {
  const first = Math.min(anchor, n);
  select(Array.from({ length: Math.abs(n - anchor) + 1 }, (_, step) => first + step), n, true);
}

function commit() {
  stored((store) => store.setItem(STORE, JSON.stringify(work)));
  drawClasses();
}

function answer(answerFor, numbers = [...selected]) {
  if (!numbers.length) return;
  const step = { answers: numbers.map((n) => [n, work.answers[n]]), added: work.added.length };
  work.history = [...work.history.slice(-199), step];
  for (const n of numbers) {
    const given = (work.answers[n] = answerFor(images[n]) ?? work.answers[n]);
    if (given && !classes().includes(given)) work.added.push(given);
  }
  commit();
  draw(numbers);
  const first = Math.min(...numbers), order = images.map((_, n) => (first + n) % images.length);
  select([order.find(isOpen) ?? first]);
}

function undo() {
  const step = work.history.pop();
  if (!step) return;
  for (const [n, before] of step.answers) work.answers[n] = before;
  work.added.length = step.added;
  commit();
  select(step.answers.map(([n]) => n));
}

function save() {
  const guarded = (name) => modelCells.get(name) ?? (new RegExp(`^(?:${notSafe})`, "i").test(name) ? `'${name}` : name);
  const rows = images.flatMap(({ path }, n) => (work.answers[n] ? [[path, guarded(work.answers[n])]] : []));
  const lines = [["path", "label"], ...rows].map((row) => row.map((cell) => `"${cell.replaceAll('"', '""')}"`) + "\r\n");
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  // The time and the page's id give each file a name of its own, so that none replaces another round's.
  const page = decodeURIComponent(location.pathname.split("/").pop()).replace(/\.html$/i, "");
  const now = new Date(), local = new Date(now - 60000 * now.getTimezoneOffset());
  const time = local.toISOString().slice(0, 19).replace("T", "-").replaceAll(":", "");
  const download = `${page}-${time}-${id.slice(0, 4)}.csv`;
  Object.assign(document.createElement("a"), { href, download }).click();
  Object.assign(byId("saved"), { hidden: false, textContent: `Saved as ${download}. Give that file to spark-bovw run as --labels.` });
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

function enlarge(isWanted = byId("large").hidden) {
  byId("large").hidden = !isWanted;
  draw([]);
}

const accept = (numbers) => answer((image) => image.suggested, numbers);
const MOVES = {
  arrowleft: () => Math.max(cursor - 1, 0),
  arrowright: () => Math.min(cursor + 1, images.length - 1),
  arrowup: () => vertical(-1),
  arrowdown: () => vertical(1),
};
const ACTIONS = {
  enter: () => byId("accept").hidden || accept(),
  s: () => answer(() => SKIPPED),
  u: undo,
  n: () => byId("name").focus(),
  a: () => select(openOrAll(groups.find((group) => group.includes(cursor)))),
  " ": () => enlarge(),
  escape: () => enlarge(false),
};

function onKey(event) {
  const key = event.key.toLowerCase(), name = classes()[KEYS.indexOf(key)];
  if (event.target === byId("name")) return key === "escape" && byId("name").blur();
  if (event.target.tagName === "BUTTON" && (key === "enter" || key === " ")) return;
  if (event.ctrlKey || event.metaKey || event.altKey) {
    if (key !== "z") return;
    undo();
  } else if (MOVES[key]) event.shiftKey ? selectUpTo(MOVES[key]()) : select([MOVES[key]()]);
  else if (ACTIONS[key]) ACTIONS[key]();
  else if (name) answer(() => name);
  else return;
  event.preventDefault();
}

function onClick(event, n) {
  if (event.shiftKey) selectUpTo(n);
  else if (!event.ctrlKey && !event.metaKey) select([n]);
  else select(selected.has(n) ? [...selected].filter((other) => other !== n) : [...selected, n], n);
}

function addGroup(members) {
  const { suggested } = images[members[0]], section = element(byId("groups"), "section");
  const row = element(section, "div", { className: "row" }), grid = element(section, "div", { className: "thumbnails" });
  element(row, "h2", { textContent: `${suggested ?? `Group ${groups.indexOf(members) + 1}`} (${members.length})` });
  element(row, "button", { textContent: "Select the rest", onclick: () => select(openOrAll(members)) });
  if (suggested !== null) element(row, "button", { textContent: "Accept the rest", onclick: () => accept(members.filter(isOpen)) });
  for (const n of members) {
    figures[n] = element(grid, "figure", { title: images[n].name, onclick: (event) => onClick(event, n), ondblclick: () => enlarge() });
    element(figures[n], "img", { loading: "lazy", decoding: "async", draggable: false, src: pictures[n] ?? "data:,", alt: pictures[n] ? "" : "The image cannot be read now." });
    element(figures[n], "figcaption");
    element(figures[n], "small", { textContent: images[n].name });
  }
}

function restore() {
  work = stored((store) => JSON.parse(store.getItem(STORE))) ?? work;
  drawClasses();
  draw(images.keys());
}

images.forEach((image, n) => {
  if (!n || image.suggested !== images[n - 1].suggested || image.cluster !== images[n - 1].cluster) groups.push([]);
  groups.at(-1).push(n);
});
groups.forEach(addGroup);
byId("accept").hidden = images[0].suggested === null;
byId("accept").onclick = () => accept();
byId("skip").onclick = ACTIONS.s;
byId("undo").onclick = undo;
byId("save").onclick = save;
byId("large").onclick = ACTIONS.escape;
byId("typed").onsubmit = (event) => {
  event.preventDefault();
  const typed = byId("name").value.trim().normalize();
  if (typed) answer(() => classes().find((name) => name.trim().normalize() === typed) ?? typed);
  byId("name").value = "";
  byId("name").blur();
};
// A button that was clicked gives the keys back to the images.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
addEventListener("keydown", onKey);
addEventListener("storage", restore); // The same page in another tab.
restore();
select([Math.max(work.answers.indexOf(null), 0)]);
