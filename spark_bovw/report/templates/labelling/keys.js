// What keys and clicks do. No letter is a shortcut, since a letter starts a class's name.

// The selection moves on to the next open image, unless this only corrected earlier answers.
// After the last one nothing is selected, so that a key too many changes no answer.
function answer(answerFor, numbers = [...selected]) {
  if (!numbers.length) return say("Select an image first.");
  const first = Math.min(...numbers), isCorrection = !numbers.some(isOpen);
  const replaced = numbers.filter((n) => work.answers[n] && work.answers[n] !== answerFor(n)).length;
  record(numbers.map((n) => [n, answerFor(n)]));
  drawClasses();
  draw(numbers);
  if (replaced && numbers.length > 1) say(`That replaced ${replaced} of your answers. Undo brings them back.`);
  if (!isCorrection) selectOpen(first);
}

function selectOpen(from) {
  const next = images.map((_, n) => (from + n) % images.length).find(isOpen);
  if (next !== undefined) return select([next]);
  byId("large").hidden = true;
  select([], from);
}

// A suggestion never replaces a person's answer.
function accept(numbers = [...selected]) {
  const unanswered = numbers.filter((n) => !labelOf(n) && suggestion(n) !== null);
  if (numbers.some(labelOf)) say("Your own answers stay. To change one, give it a class.");
  else if (unanswered.length < numbers.length) say("An image with no suggestion needs a class from you.");
  if (unanswered.length || !numbers.length) answer(suggestion, openOrAll(unanswered));
}

function retrace(from, to) {
  const changed = travel(from, to);
  drawAll();
  if (changed.length) select(changed);
}

// A dialog gives the focus back when it closes. On a button, Enter would then press that again.
function showDialog(name) {
  document.activeElement.blur();
  byId(name).showModal();
}

const BUTTONS = {
  accept: () => hasSuggestions && accept(),
  other: () => answer(() => other),
  skip: () => answer(() => SKIPPED, openOrAll([...selected])),
  enlarge: () => enlarge(),
  undo: () => retrace("past", "future"),
  redo: () => retrace("future", "past"),
};
const MOVES = {
  arrowleft: () => Math.max(cursor - 1, 0),
  arrowright: () => Math.min(cursor + 1, images.length - 1),
  arrowup: () => vertical(-1),
  arrowdown: () => vertical(1),
};
const PLAIN_KEYS = {
  enter: BUTTONS.accept,
  delete: BUTTONS.skip,
  backspace: BUTTONS.skip,
  " ": BUTTONS.enlarge,
  escape: () => enlarge(false),
};
const MODIFIERS = ["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock"];
const CONTROL_KEYS = {
  z: (event) => (event.shiftKey ? BUTTONS.redo() : BUTTONS.undo()),
  y: BUTTONS.redo,
  a: () => select(openOrAll(groups.find((group) => group.includes(cursor)) ?? []), cursor),
};

function onKey(event) {
  if (document.querySelector("dialog[open]") || MODIFIERS.includes(event.key)) return;
  if (event.target === byId("name")) return event.key === "Escape" && !event.isComposing && leaveName();
  if (event.target.matches(":is(input, select):not(dialog *)")) return event.key === "Escape" && event.target.blur();
  if (event.target.matches("a, summary, button:not(dialog *)") && (event.key === "Enter" || event.key === " ")) return;
  say("");
  const isControl = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  const name = isControl || event.altKey ? undefined : classOfKey(event.key);
  if (name) return event.repeat || onDigit(event, name);
  const isCharacter = [...event.key].length === 1 || event.key === "Dead" || event.key === "Process";
  const digits = !isControl && (isCharacter || event.key === "Enter") ? digitsOfName(event) : [];
  if (digits.length) takeBack(digits);
  else if (event.key === "Enter") sayIfAmbiguous(event);
  pressed = [];
  if (digits.length && !isCharacter) byId("typed").requestSubmit();
  else if (isCharacter && !isControl && (digits.length || event.key !== " ")) byId("name").focus();
  else if (!event.altKey) onShortcut(event, isControl);
}

function onDigit({ key, timeStamp }, name) {
  document.activeElement.blur();
  if (selected.size) pressed.push({ key, time: timeStamp, selected: [...selected], cursor });
  // The digit before it answered the last image, so this one has no answer of its own to take back.
  else if (pressed.length) Object.assign(pressed.at(-1), { key: pressed.at(-1).key + key, time: timeStamp });
  answer(() => name);
}

function onShortcut(event, isControl) {
  const key = event.key.toLowerCase();
  if (!(isControl ? CONTROL_KEYS[key] : MOVES[key] ?? PLAIN_KEYS[key])) return;
  event.preventDefault();
  if (!figures.length && !isControl) return;
  document.activeElement.blur(); // Enter now belongs to the images, and not to a button.
  if (isControl) CONTROL_KEYS[key](event);
  else if (MOVES[key]) event.shiftKey ? selectUpTo(MOVES[key]()) : select([MOVES[key]()]);
  else if (!event.repeat) PLAIN_KEYS[key]();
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

// Text that stayed in the box would be joined to the next name. In another window, it may wait.
function onNameLeft() {
  if (document.activeElement === byId("name")) return;
  const typed = byId("name").value.trim();
  byId("name").value = "";
  if (typed) say(`No image got the class "${typed}". Select the images, type it, and press Enter.`);
}

function onButton(event) {
  pressed = [];
  if (event.type === "mousedown") say("");
  if (!event.target.closest("button") || event.target.closest("dialog")) return;
  if (event.type === "click") return event.detail > 1 && event.stopPropagation(); // A double click counts once.
  event.preventDefault(); // The keys stay with the images.
  document.activeElement.blur();
}

for (const [name, action] of Object.entries(BUTTONS)) byId(name).onclick = action;
byId("name").onblur = onNameLeft;
byId("typed").onsubmit = (event) => {
  event.preventDefault();
  const typed = plain(byId("name").value);
  if (typed) answer(() => asKnown(typed));
  leaveName();
};
for (const type of ["mousedown", "click"]) addEventListener(type, onButton, true);
addEventListener("keydown", onKey);
