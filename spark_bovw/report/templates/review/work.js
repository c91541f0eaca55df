// The person's answers, with undo and redo, kept over a reload. Nothing here draws.
const SKIPPED = false, STORE = `spark-bovw review ${id}`, MOST_STEPS = 200;
const cellOf = new Map(cells);
const ownClasses = [...new Set([...cellOf.keys(), ...images.map((image) => image.suggested)])].filter(Boolean);
const hasSuggestions = images[0].suggested !== null;

// For each image a label, SKIPPED or null; the classes that were typed; the new names of the page's
// own classes, as pairs; and the steps to undo and redo.
let work = { answers: images.map(() => null), added: [], renamed: [], past: [], future: [] };

const plain = (name) => name.trim().normalize();
const nameNow = (name) => work.renamed.find(([original]) => original === name)?.[1] ?? name;
const classes = () => [...new Set([...ownClasses.map(nameNow), ...work.added])].filter((name) => name !== other);
const suggestion = (n) => nameNow(images[n].suggested);
const isOpen = (n) => work.answers[n] === null;
const asKnown = (typed) => classes().find((name) => plain(name) === typed) ?? typed;

// To keep a disputed label is an answer too.
const labelOf = (n) => (work.answers[n] === SKIPPED ? images[n].label : work.answers[n]);
const labelled = () => [...images.keys()].filter(labelOf);

function stored(action) {
  try { return action(localStorage); } catch { byId("warning").hidden = false; }
}

function restore() {
  work = { ...work, ...stored((store) => JSON.parse(store.getItem(STORE))) };
}

// Takes a step, which is some answers and the classes' names. Gives the step that reverses it.
function take({ answers, added, renamed = work.renamed }) {
  const reverse = { answers: answers.map(([n]) => [n, work.answers[n]]), added: work.added, renamed: work.renamed };
  for (const [n, given] of answers) work.answers[n] = given;
  Object.assign(work, { added, renamed });
  return reverse;
}

function keep() {
  stored((store) => store.setItem(STORE, JSON.stringify(work)));
}

function record(answers, added = work.added, renamed = work.renamed) {
  const known = classes();
  const typed = answers.map(([, given]) => given).filter((given) => given && !known.includes(given));
  const reverse = take({ answers, added: [...new Set([...added, ...typed])], renamed });
  work.past = [...work.past.slice(1 - MOST_STEPS), reverse];
  work.future = [];
  keep();
}

// Moves a step between `past` and `future`. Gives the images that it changed.
function travel(from, to) {
  const step = work[from].pop();
  if (!step) return [];
  work[to].push(take(step));
  keep();
  return step.answers.map(([n]) => n);
}

// Renames answers and suggestions alike. Under the name of another class, the two become one.
function rename(before, after) {
  const answers = work.answers.flatMap((given, n) => (given === before ? [[n, after]] : []));
  const isNew = !classes().includes(after);
  const added = work.added.flatMap((name) => (name !== before ? [name] : isNew ? [after] : []));
  const pairs = ownClasses.map((name) => [name, nameNow(name) === before ? after : nameNow(name)]);
  record(answers, added, pairs.filter(([original, now]) => original !== now));
}

function asCsv() {
  const guarded = (name) => cellOf.get(name) ?? (new RegExp(`^(?:${notSafe})`, "i").test(name) ? `'${name}` : name);
  const rows = labelled().map((n) => [images[n].path, guarded(labelOf(n)), ...(split ? [split] : [])]);
  const lines = [["path", "label", ...(split ? ["split"] : [])], ...rows].map((row) => row.map((cell) => `"${cell.replaceAll('"', '""')}"`) + "\r\n");
  return new Blob(["\ufeff", ...lines], { type: "text/csv" });
}
