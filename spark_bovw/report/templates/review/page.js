// The review page's groups, its renaming, and its CSV file.
const headings = [];

function caption(n) {
  const given = work.answers[n], { label } = images[n], suggested = suggestion(n);
  if (given !== null) return given === SKIPPED ? (label === null ? "skipped" : `stays ${label}`) : given;
  if (suggested === null) return "no label";
  return label === null ? `${suggested}?` : `${label} → ${suggested}?`;
}

function drawFigure(n) {
  figures[n].classList.toggle("labelled", Boolean(work.answers[n]));
  figures[n].querySelector("figcaption").textContent = caption(n);
}

function drawFrame() {
  const given = work.answers.filter(Boolean).length, open = images.filter((_, n) => isOpen(n)).length;
  byId("progress").textContent = `${given} labelled, ${images.length - given - open} ${areDisputed ? "kept" : "skipped"}, ${open} to go`;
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
  title.textContent = `${suggestion(members[0]) ?? (split ? "Random sample" : `Group ${number + 1}`)} (${members.length})`;
  for (const button of buttons) button.disabled = !members.some(isOpen);
}

function addGroup(members) {
  const section = element(byId("groups"), "section");
  const row = element(section, "div", { className: "row" }), grid = element(section, "div", { className: "thumbnails" });
  headings.push(row);
  element(row, "h2");
  if (!areDisputed) element(row, "button", { textContent: "Select the rest", onclick: () => select(members.filter(isOpen)) });
  if (!areDisputed && hasSuggestions) element(row, "button", { textContent: "Accept the rest", onclick: () => accept(members.filter(isOpen)) });
  for (const n of members) addFigure(n, grid, pictures[n]);
}

let savedAnswers = JSON.stringify(work.answers);

function save() {
  // The time and the page's id give each file a name of its own, so that none replaces another round's.
  const page = decodeURIComponent(location.pathname.split("/").pop()).replace(/\.html$/i, "").replace(/[^\p{L}\p{N}]+/gu, "_");
  const now = new Date(), local = new Date(now - 60000 * now.getTimezoneOffset());
  const time = local.toISOString().slice(0, 19).replace("T", "-").replaceAll(":", "");
  const download = `${page}-${time}-${id.slice(0, 4)}.csv`;
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(asCsv()), download }).click();
  const count = labelled().length;
  byId("file").textContent = `Saved ${count} ${count === 1 ? "label" : "labels"} as ${download}.`;
  for (const name of document.querySelectorAll("#saved code span")) name.textContent = download;
  savedAnswers = JSON.stringify(work.answers);
  showDialog("saved");
}

function askForNewName() {
  const given = [...new Set([work.answers[cursor], suggestion(cursor), ...classes(), ...work.answers, ...ownClasses.map(nameNow)].filter(Boolean))];
  byId("before").replaceChildren(...given.map((name) => new Option(name, name)));
  byId("after").value = "";
  showDialog("renaming");
}

images.forEach((image, n) => {
  if (!n || image.suggested !== images[n - 1].suggested || image.cluster !== images[n - 1].cluster) groups.push([]);
  groups.at(-1).push(n);
});
groups.forEach(addGroup);
byId("rename").onclick = askForNewName;
byId("save").onclick = save;
byId("accept").hidden = !hasSuggestions;
byId("large").onclick = PLAIN_KEYS.escape;
byId("renaming").onsubmit = () => {
  const typed = plain(byId("after").value);
  if (typed && asKnown(typed) !== byId("before").value) rename(byId("before").value, asKnown(typed));
  drawAll();
};
byId("cancel").onclick = () => byId("renaming").close();
addEventListener("storage", ({ key }) => { // The same page in another tab.
  if (key !== STORE) return;
  pressed = [];
  restore();
  drawAll();
});
addEventListener("beforeunload", (event) => {
  if (!byId("warning").hidden && JSON.stringify(work.answers) !== savedAnswers) event.preventDefault();
});
restore();
drawAll();
selectOpen(0);
byId("groups").scrollTop = cursor ? byId("groups").scrollTop : 0;
