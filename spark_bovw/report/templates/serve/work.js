// The person's answers on their way to the server, with undo and redo. A reload loses neither.
const SKIPPED = false, STORE = `spark-bovw serve ${id}`, MOST_STEPS = 200, RETRY_MS = 2000, REFRESHED = 120;

// For each image of the grid, its card from the server and its `name`.
const images = [];
let progress = { classes: {}, findings: {} }, hasSuggestions = false, isSending = false;

// `answers` has a label, SKIPPED or null for each image of the grid. `unsent` has the changes that
// the server has not confirmed. A step of `past` or `future` is a list of { name, from, to }.
const work = { answers: [], unsent: [], order: [], past: [], future: [], ...JSON.parse(sessionStorage.getItem(STORE)) };

const plain = (name) => name.trim().normalize();
const classes = () => work.order.filter((name) => name !== other && (Object.hasOwn(progress.classes, name) || work.unsent.some(({ label }) => label === name)));
const suggestion = (n) => images[n].suggested;
const isOpen = (n) => work.answers[n] === null;
const asKnown = (typed) => classes().find((name) => plain(name) === typed) ?? typed;
const labelOf = (n) => work.answers[n] || null;
const unsentFor = (n) => work.unsent.findLast((change) => change.image_id === images[n].name);
const ownAnswer = (n) => (work.answers[n] === SKIPPED ? SKIPPED : unsentFor(n)?.label ?? images[n].answer);

function keep() {
  const { unsent, order, past, future } = work;
  try {
    sessionStorage.setItem(STORE, JSON.stringify({ unsent, order, past, future }));
  } catch {
    work.past = work.past.slice(Math.ceil(work.past.length / 2)); // The browser's store is full.
  }
}

// A class keeps its place, and so its key.
function learnNames(names) {
  work.order = [...new Set([...work.order, ...names.filter(Boolean)])];
}

function showCard(n, card) {
  images[n] = { ...card, name: card.image_id, similarity: card.similarity ?? images[n]?.similarity };
  const waiting = unsentFor(n), label = waiting ? waiting.label || null : card.label;
  work.answers[n] = label ?? (work.answers[n] === SKIPPED ? SKIPPED : null);
}

// Takes a step. With `isGuarded`, an answer that was changed elsewhere since is left alone.
function take(step, isGuarded) {
  const numbers = [];
  for (const { name, from, to } of step) {
    const n = images.findIndex((image) => image.name === name);
    if (from || to) work.unsent.push({ image_id: name, label: to || "", replacing: isGuarded ? from || "" : null });
    if (n < 0) continue;
    work.answers[n] = to === "" ? null : to;
    numbers.push(n);
  }
  learnNames(step.map(({ to }) => to));
  send();
  return numbers;
}

// To skip an image never takes its label away.
function record(answers) {
  const step = answers.filter(([n, given]) => given || !labelOf(n)).map(([n, to]) => ({ name: images[n].name, from: ownAnswer(n), to }));
  if (!step.length) return;
  take(step, false);
  work.past = [...work.past.slice(1 - MOST_STEPS), step];
  work.future = [];
  keep();
}

// Moves a step between `past` and `future`. Gives the images of the grid that it changed.
function travel(source, target) {
  const step = work[source].pop()?.map(({ name, from, to }) => ({ name, from: to, to: from }));
  if (!step) return [];
  work[target].push(step);
  const numbers = take(step, true);
  if (numbers.length < step.length) say(`That changed ${counted(step.length - numbers.length, "image")} in another view.`);
  keep();
  return numbers;
}

// One request at a time keeps the changes in order. With none to send, it fetches the news.
async function send() {
  if (isSending) return;
  isSending = true;
  await null; // The rest of this action's changes go with it.
  const changes = work.unsent.slice(0, mostImages), first = Math.max(0, cursor - REFRESHED / 4);
  let delay = 0;
  try {
    const reply = await post("/answers", { changes, shown: images.slice(first, first + REFRESHED).map(({ name }) => name) });
    work.unsent.splice(0, changes.length);
    takeIn(reply);
    warn("");
  } catch (error) {
    if (error.isFinal && changes.length) await sortOut(changes);
    else warn(work.unsent.length ? `Not saved: ${counted(work.unsent.length, "answer")}. ${sentence(error.message)} The page keeps trying.` : sentence(error.message));
    delay = error.isFinal && changes.length ? 0 : RETRY_MS;
  }
  keep();
  isSending = false;
  if (work.unsent.length) setTimeout(send, delay);
}

// The server refused some change. Each is sent alone, so that only that one is given up.
async function sortOut(changes) {
  for (const change of changes) {
    try {
      await post("/answers", { changes: [change] });
    } catch (error) {
      if (!error.isFinal) return;
      say(`Not saved: ${change.image_id}. ${sentence(error.message)}`);
    }
    work.unsent.shift();
  }
  setTimeout(send);
}

function takeIn(reply) {
  const cards = new Map(reply.cards.map((card) => [card.image_id, card]));
  const changed = [...images.keys()].filter((n) => cards.has(images[n].name));
  for (const n of changed) showCard(n, cards.get(images[n].name));
  showProgress(reply.progress);
  draw(changed);
}

function warn(text) {
  if (byId("warning").textContent !== text) byId("warning").textContent = text;
  byId("warning").hidden = !text;
}
