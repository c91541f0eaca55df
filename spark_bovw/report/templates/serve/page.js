// The view that the address holds, and the grid that it fills without end.
const FIELDS = { text: "Phrase", like: "Like", upload: "Like your image", topic: "Topic", flag: "Flag", group: "Copies of", label: "Label", predicted: "Predicted", where: "Where" };
const HEADINGS = { next: "To label next", all: "Images", labelled: "Labelled", unlabelled: "With no label", copies: "Copies" };
const PICKED_AT_ONCE = 12, LISTED_AT_ONCE = 60, NEWS_MS = 2000;

// `loading` is the view whose request is on its way.
let view = {}, total = null, hasEnded = false, loading = null;

const isPicking = () => view.show === "next" && !(view.text || view.like || view.upload);

function linkTo(parent, wanted, properties) {
  const onclick = (event) => {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(wanted);
  };
  return element(parent, "a", { href: addressOf("/", wanted), onclick, ...properties });
}

function go(wanted) {
  history.pushState(null, "", addressOf("/", wanted));
  openView();
}

// The view with one field changed, or without it.
function changed(field, value) {
  const { [field]: _, ...others } = view;
  if (value) return { ...others, [field]: value };
  return Object.keys(others).length > 1 || others.show === "all" ? others : {};
}

function openView() {
  const query = new URLSearchParams(location.search);
  const given = Object.keys(FIELDS).filter((field) => query.get(field)).map((field) => [field, query.get(field)]);
  view = { show: query.get("show") ?? (given.length ? "all" : "next"), ...Object.fromEntries(given) };
  for (const list of [images, figures, work.answers]) list.length = 0;
  groups[0] = [];
  [selected, cursor, anchor, total, hasEnded, pressed] = [new Set(), 0, 0, null, false, []];
  byId("grid").replaceChildren();
  byId("filters").replaceChildren();
  byId("large").hidden = true;
  byId("text").value = view.text ?? "";
  byId("where").value = view.where ?? "";
  for (const [field, value] of given) {
    const name = field === "upload" ? FIELDS[field] : `${FIELDS[field]}: ${value}`;
    linkTo(byId("filters"), changed(field), { textContent: `× ${name}`, title: `Remove ${name}` });
  }
  document.activeElement.blur();
  showSide(false);
  if (progress.images) drawViews();
  draw([]);
  loadMore();
}

async function loadMore() {
  const asked = view, isNearEnd = byId("end").getBoundingClientRect().top < innerHeight + (isPicking() ? 50 : 600);
  const hasRunOut = isPicking() && !images.some((_, n) => isOpen(n));
  if (loading === asked || hasEnded || !(isNearEnd || hasRunOut)) return;
  loading = asked;
  byId("end").textContent = "Loading…";
  const count = isPicking() ? PICKED_AT_ONCE : LISTED_AT_ONCE;
  const shown = isPicking() ? images.filter(({ label }) => label === null).slice(-mostImages).map(({ name }) => name) : [];
  try {
    const reply = await post("/view", { view: asked, start: images.length, count, shown });
    if (asked !== view) return;
    [total, hasEnded] = [reply.total, reply.cards.length < count];
    addCards(reply.cards);
    byId("end").textContent = !hasEnded ? "" : images.length ? "That is all." : "No image is in this view.";
    setTimeout(loadMore);
  } catch (error) {
    if (asked !== view) return;
    byId("end").textContent = sentence(error.message);
    hasEnded = Boolean(error.isFinal);
  } finally {
    if (loading === asked) loading = null;
  }
}

function addCards(cards) {
  const first = images.length, names = new Set(images.map(({ name }) => name));
  for (const card of cards.filter((each) => !isPicking() || !names.has(each.image_id))) {
    const n = images.length;
    showCard(n, card);
    addFigure(n, byId("grid"), pictureOf(card.image_id));
    figures[n].firstChild.onerror = ({ target }) => (target.alt = UNREADABLE);
    linkTo(figures[n], { like: card.image_id }, { textContent: "Similar", tabIndex: -1 });
    groups[0].push(n);
  }
  draw(groups[0].slice(first));
  if (images.length > first && !selected.size && (isPicking() || !first)) select([first]);
}

function caption(n) {
  const { suggested, is_sample: isSample, similarity } = images[n], label = labelOf(n);
  const state = work.answers[n] === SKIPPED ? "skipped" : isSample ? "random check" : suggested === null ? "no label" : `${suggested}?`;
  const text = unsentFor(n) ? `${label ?? "no label"} (not saved yet)` : label ?? state;
  return similarity == null ? text : `${text} · ${similarity.toFixed(2)}`;
}

// An image looks labelled only once the server has stored the label.
function drawFigure(n) {
  figures[n].classList.toggle("unsaved", Boolean(unsentFor(n)));
  figures[n].classList.toggle("labelled", Boolean(labelOf(n)) && !unsentFor(n));
  figures[n].querySelector("figcaption").textContent = caption(n);
}

function drawFrame() {
  const saved = Object.values(progress.classes).reduce((sum, size) => sum + size, 0);
  byId("progress").textContent = work.unsent.length ? `Saving ${counted(work.unsent.length, "answer")}…` : `${counted(saved, "label")} saved`;
  byId("heading").textContent = `${HEADINGS[view.show] ?? ""}${total === null ? "" : ` (${total.toLocaleString("en")})`}`;
  byId("hint").textContent = hint();
  byId("accept").disabled = !hasSuggestions;
  drawDetail();
  if (isPicking() && !work.unsent.length) setTimeout(loadMore);
}

function hint() {
  if (!isPicking()) return "";
  if (!hasSuggestions) return "Type a class for the selected image, and press Enter. Suggestions start once there are two classes.";
  return "A name with a question mark is only a suggestion: Enter accepts it. A random check has none, and measures the model.";
}

async function searchByFile(file) {
  try {
    go(await post("/upload", file));
  } catch (error) {
    say(`${file.name} cannot be searched for: ${error.message}.`);
  }
}

async function saveView() {
  try {
    const { purpose, command } = await post("/save", { view, count: Math.min(images.length, 10000) });
    byId("purpose").textContent = purpose;
    byId("command").textContent = command;
    showDialog("saved");
  } catch (error) {
    say(sentence(error.message));
  }
}

function onSubmit(form, viewOf) {
  byId(form).onsubmit = (event) => {
    event.preventDefault();
    go(viewOf(event.target.firstChild.value.trim()));
  };
}

onSubmit("searching", (text) => (text ? { text } : {}));
onSubmit("filtering", (where) => (Object.keys(view).length === 1 && where ? { where } : changed("where", where)));
CONTROL_KEYS.k = () => byId("text").focus();
CONTROL_KEYS.e = () => images.length && go({ like: images[cursor].name });
byId("similar").onclick = CONTROL_KEYS.e;
byId("menu").onclick = () => showSide(!byId("side").classList.contains("open"));
byId("train").onclick = () => startJob("train");
byId("keep").onclick = saveView;
byId("upload").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => target.files.length && searchByFile(target.files[0]).then(() => (target.value = ""));
byId("groups").onscroll = loadMore;
addEventListener("resize", loadMore);
addEventListener("popstate", openView);
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length) searchByFile(event.dataTransfer.files[0]);
});
onbeforeunload = (event) => void (work.unsent.length && event.preventDefault());
setInterval(() => document.hidden || send(), NEWS_MS);
send();
openView();
