// The panel of views, and the model's figure.
const percent = (share) => `${Math.round(100 * share)}%`;
let drawnSide = "", drawnClasses = "";

function showProgress(news) {
  const hasJobEnded = progress.revision !== undefined && news.revision !== progress.revision;
  progress = news;
  hasSuggestions = news.suggested_by !== null;
  learnNames(Object.keys(news.classes));
  if (JSON.stringify(classes()) !== drawnClasses) drawClasses();
  drawnClasses = JSON.stringify(classes());
  byId("text").disabled = !news.has_words;
  byId("text").placeholder = news.has_words ? "Search by a phrase (Ctrl K)" : "To search by phrase, index with the text preset";
  drawAccuracy(news);
  drawJob(news);
  drawViews();
  if (hasJobEnded && !images.length) openView();
}

function drawAccuracy({ accuracy, suggested_by: source }) {
  const model = source === "trained" ? "the full model" : "the quick model";
  byId("accuracy").textContent = accuracy ? percent(accuracy.share) : "Not known yet";
  byId("interval").hidden = !accuracy;
  if (!accuracy) return void (byId("basis").textContent = "As you label, a few images picked at random are kept out of training, to measure the model.");
  byId("basis").textContent = `Between ${percent(accuracy.low)} and ${percent(accuracy.high)}, with 95% confidence, for ${model}. It is measured on ${counted(accuracy.images, "random image")}.`;
  Object.assign(byId("interval").firstChild.style, { left: percent(accuracy.low), right: percent(1 - accuracy.high) });
}

function drawJob({ job, classes: sizes, strangers }) {
  const lacking = strangers ? `The index lacks the images of ${counted(strangers, "saved answer")}.` : "";
  const text = !job ? "" : job.is_running ? `${job.title}… ${job.message}` : job.has_failed ? `${job.title} failed: ${job.message}` : `${job.title}: done.`;
  byId("job").textContent = `${text} ${lacking}`.trim();
  byId("job").classList.toggle("failed", Boolean(job?.has_failed));
  byId("train").disabled = Boolean(job?.is_running) || Object.keys(sizes).length < 2;
}

async function startJob(name) {
  try {
    showProgress(await post("/job", { name }));
  } catch (error) {
    say(sentence(error.message));
  }
}

// Each list is its heading, its rows of [name, view, count], and any job that would give it rows.
function viewLists() {
  const { topics, flags, copies } = progress.findings, sizes = Object.entries(progress.classes);
  const labelled = sizes.reduce((sum, [, size]) => sum + size, 0);
  return [
    ["Images", [["To label next", {}], ["All", { show: "all" }, progress.images], ["Labelled", { show: "labelled" }, labelled]]],
    ["Labels", sizes.map(([label, size]) => [label, { label }, size])],
    ["Predicted, with no label", hasSuggestions ? sizes.map(([predicted]) => [predicted, { show: "unlabelled", predicted }]) : []],
    ["Topics", topics?.map(({ topic, name, size }) => [name ?? `Topic ${topic}`, { topic }, size]), "topics"],
    ["Junk", flags && Object.entries(flags).map(([flag, size]) => [flag, { flag }, size]), "audit"],
    ["Copies", copies === null ? null : [["Images with copies", { show: "copies" }, copies]], "duplicates"],
  ];
}

function drawViews() {
  const lists = viewLists(), isBusy = Boolean(progress.job?.is_running), state = JSON.stringify([lists, location.search, isBusy]);
  if (state === drawnSide) return;
  drawnSide = state;
  const focused = byId("views").contains(document.activeElement) && document.activeElement.href;
  byId("views").replaceChildren();
  for (const [heading, rows, job] of lists) {
    if (rows?.length || job) element(byId("views"), "h2", { textContent: heading });
    if (!rows) element(byId("views"), "button", { textContent: `Find ${heading.toLowerCase()}`, disabled: isBusy, onclick: () => startJob(job) });
    else if (job && !rows.length) element(byId("views"), "p", { textContent: "There is none." });
    for (const [name, wanted, size] of rows ?? []) {
      const link = linkTo(byId("views"), wanted, { title: name });
      element(link, "span", { textContent: name });
      element(link, "small", { textContent: size?.toLocaleString("en") ?? "" });
      if (link.href === location.href) link.setAttribute("aria-current", "page");
      if (link.href === focused) link.focus();
    }
  }
}

function showSide(isWanted) {
  byId("side").classList.toggle("open", isWanted);
  byId("menu").setAttribute("aria-expanded", isWanted);
}
