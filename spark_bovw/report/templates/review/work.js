// The person's answers, with undo and redo, kept over a reload. Nothing here draws.
const SKIPPED = false, STORE = `spark-bovw review ${id}`, MOST_STEPS = 200;
const cellOf = new Map(cells);

// For each image a label, SKIPPED or null; the classes that were typed; and the steps to undo and redo.
let work = { answers: images.map(() => null), added: [], past: [], future: [] };

const classes = () => [...cellOf.keys(), ...work.added].filter((name) => name !== other);
const isOpen = (n) => work.answers[n] === null;
const asKnown = (typed) => classes().find((name) => name.trim().normalize() === typed) ?? typed;

function stored(action) {
  try { return action(localStorage); } catch { byId("warning").hidden = false; }
}

function restore() {
  work = { ...work, ...stored((store) => JSON.parse(store.getItem(STORE))) };
}

// Takes a step, which is some answers and the typed classes. Gives the step that reverses it.
function take({ answers, added }) {
  const reverse = { answers: answers.map(([n]) => [n, work.answers[n]]), added: work.added };
  for (const [n, given] of answers) work.answers[n] = given;
  work.added = added;
  return reverse;
}

function keep() {
  stored((store) => store.setItem(STORE, JSON.stringify(work)));
}

function record(answers, added = work.added) {
  const typed = answers.map(([, given]) => given).filter((given) => given && !cellOf.has(given));
  work.past = [...work.past.slice(1 - MOST_STEPS), take({ answers, added: [...new Set([...added, ...typed])] })];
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

// Under the name of another class, the two become one.
function rename(before, after) {
  const answers = work.answers.flatMap((given, n) => (given === before ? [[n, after]] : []));
  const isNew = !classes().includes(after);
  record(answers, work.added.flatMap((name) => (name !== before ? [name] : isNew ? [after] : [])));
}

function asCsv() {
  const guarded = (name) => cellOf.get(name) ?? (new RegExp(`^(?:${notSafe})`, "i").test(name) ? `'${name}` : name);
  const rows = images.flatMap(({ path }, n) => (work.answers[n] ? [[path, guarded(work.answers[n])]] : []));
  const lines = [["path", "label"], ...rows].map((row) => row.map((cell) => `"${cell.replaceAll('"', '""')}"`) + "\r\n");
  return new Blob(["\ufeff", ...lines], { type: "text/csv" });
}
