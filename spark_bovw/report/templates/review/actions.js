// What keys and clicks do. No letter is a shortcut, since a letter starts a class's name.

// The selection moves on to the next open image, unless this only corrected earlier answers.
function answer(answerFor, numbers = [...selected]) {
  if (!numbers.length) return;
  const first = Math.min(...numbers), isCorrection = !numbers.some(isOpen);
  record(numbers.map((n) => [n, answerFor(images[n]) ?? work.answers[n]]));
  drawClasses();
  draw(numbers);
  const order = images.map((_, n) => (first + n) % images.length);
  if (!isCorrection) select([order.find(isOpen) ?? first]);
}

const accept = (numbers) => answer((image) => image.suggested, numbers);

function retrace(from, to) {
  const changed = travel(from, to);
  drawAll();
  if (changed.length) select(changed);
}

function save() {
  // The time and the page's id give each file a name of its own, so that none replaces another round's.
  const page = decodeURIComponent(location.pathname.split("/").pop()).replace(/\.html$/i, "").replace(/[^\p{L}\p{N}]+/gu, "_");
  const now = new Date(), local = new Date(now - 60000 * now.getTimezoneOffset());
  const time = local.toISOString().slice(0, 19).replace("T", "-").replaceAll(":", "");
  const download = `${page}-${time}-${id.slice(0, 4)}.csv`;
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(asCsv()), download }).click();
  byId("file").textContent = `Saved ${work.answers.filter(Boolean).length} labels as ${download}.`;
  byId("command").textContent = `${next} --labels ${inFolder}${download}`;
  byId("saved").showModal();
}

function askForNewName() {
  const given = [...new Set([work.answers[cursor], ...work.answers].filter(Boolean))];
  byId("before").replaceChildren(...given.map((name) => new Option(name, name)));
  byId("after").value = "";
  byId("renaming").showModal();
}

const BUTTONS = {
  accept: () => byId("accept").hidden || accept(),
  other: () => answer(() => other),
  skip: () => answer(() => SKIPPED),
  enlarge: () => enlarge(),
  undo: () => retrace("past", "future"),
  redo: () => retrace("future", "past"),
  rename: askForNewName,
  save,
};
const MOVES = {
  arrowleft: () => Math.max(cursor - 1, 0),
  arrowright: () => Math.min(cursor + 1, images.length - 1),
  arrowup: () => vertical(-1),
  arrowdown: () => vertical(1),
};
const PLAIN_KEYS = {
  enter: BUTTONS.accept,
  0: BUTTONS.other,
  delete: BUTTONS.skip,
  backspace: BUTTONS.skip,
  " ": BUTTONS.enlarge,
  escape: () => enlarge(false),
};
const CONTROL_KEYS = {
  z: (event) => (event.shiftKey ? BUTTONS.redo() : BUTTONS.undo()),
  y: BUTTONS.redo,
  a: () => select(openOrAll(groups.find((group) => group.includes(cursor))), cursor),
};

function onKey(event) {
  const key = event.key.toLowerCase(), name = classes()[KEYS.indexOf(key)];
  if (document.querySelector("dialog[open]")) return;
  if (event.target === byId("name")) return key === "escape" && leaveName();
  if (event.target.matches("button, summary") && (key === "enter" || key === " ")) return;
  if (event.ctrlKey || event.metaKey) {
    if (!CONTROL_KEYS[key] || event.altKey) return;
    CONTROL_KEYS[key](event);
  } else if (MOVES[key]) event.shiftKey ? selectUpTo(MOVES[key]()) : select([MOVES[key]()]);
  else if (PLAIN_KEYS[key]) event.repeat || PLAIN_KEYS[key]();
  else if (name) event.repeat || answer(() => name);
  else return ([...key].length === 1 || key === "dead" || key === "process") && byId("name").focus();
  event.preventDefault();
}

function onClick(event, n) {
  if (event.shiftKey) selectUpTo(n);
  else if (!event.ctrlKey && !event.metaKey) select([n]);
  else select(selected.has(n) ? [...selected].filter((each) => each !== n) : [...selected, n], n);
}

function leaveName() {
  byId("name").value = "";
  byId("name").blur();
}

function onButton(event) {
  if (!event.target.closest("button") || event.target.closest("dialog")) return;
  if (event.type === "click") return event.detail > 1 && event.stopPropagation(); // A double click counts once.
  event.preventDefault(); // The keys stay with the images.
  document.activeElement.blur();
}

images.forEach((image, n) => {
  if (!n || image.suggested !== images[n - 1].suggested || image.cluster !== images[n - 1].cluster) groups.push([]);
  groups.at(-1).push(n);
});
groups.forEach(addGroup);
for (const [name, action] of Object.entries(BUTTONS)) byId(name).onclick = action;
byId("accept").hidden = images[0].suggested === null;
byId("large").onclick = PLAIN_KEYS.escape;
byId("typed").onsubmit = (event) => {
  event.preventDefault();
  const typed = byId("name").value.trim().normalize();
  if (typed) answer(() => asKnown(typed));
  leaveName();
};
byId("renaming").onsubmit = () => {
  const typed = byId("after").value.trim().normalize();
  if (typed && asKnown(typed) !== byId("before").value) rename(byId("before").value, asKnown(typed));
  drawAll();
};
byId("cancel").onclick = () => byId("renaming").close();
for (const type of ["mousedown", "click"]) addEventListener(type, onButton, true);
addEventListener("keydown", onKey);
addEventListener("storage", () => (restore(), drawAll())); // The same page in another tab.
restore();
drawAll();
select([Math.max(work.answers.indexOf(null), 0)]);
byId("groups").scrollTop = cursor ? byId("groups").scrollTop : 0;
