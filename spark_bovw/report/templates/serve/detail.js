// One image, large, with all that is known of it.
let detailed = null;

function drawDetail() {
  const name = isEnlarged() ? images[cursor].name : null, [picture, aside] = byId("large").children;
  if (name && name === detailed) aside.querySelector("h2").textContent = caption(cursor);
  if (name === detailed) return;
  detailed = name;
  if (!name) return;
  picture.src = pictureOf(name, "large");
  aside.replaceChildren();
  const top = element(aside, "div", { className: "row" });
  element(top, "button", { textContent: "Close", onclick: () => enlarge(false) });
  element(top, "h2", { textContent: caption(cursor) });
  post("/detail", { image_id: name }).then((detail) => name === detailed && top.isConnected && fillDetail(aside, name, detail), (error) => say(sentence(error.message)));
}

function fillDetail(aside, name, { location: path, facts, group, is_tile: isTile, neighbours }) {
  element(aside, "p", { textContent: path });
  for (const [fact, value] of Object.entries(facts)) element(aside, "p", { textContent: `${fact}: ${value}` });
  if (group !== null) linkTo(element(aside, "p"), { group }, { textContent: "Show its copies" });
  drawPlace(aside, name, isTile);
  element(aside, "h3", { textContent: "Its nearest neighbours" });
  const grid = element(aside, "div", { className: "neighbours" });
  for (const { image_id: like } of neighbours) element(linkTo(grid, { like }, { title: like }), "img", { src: pictureOf(like), alt: like });
  linkTo(aside, { like: name }, { textContent: "Show all similar images" });
  element(aside, "h3", { textContent: "Heat map" });
  if (progress.has_model) element(aside, "img", { src: pictureOf(name, "heat"), alt: "This model cannot draw a heat map of the image." });
  else element(aside, "p", { textContent: "Train the full model to see which regions speak for its label." });
}

// A tile is outlined in its scene. A frame or a page links to the others of its file.
function drawPlace(aside, name, isTile) {
  const [, source, seconds, page] = name.match(/^(.*)!(?:t=([\d.]+)|page=(\d+)|xywh=)[^!]*$/s) ?? [];
  if (!source) return;
  element(aside, "h3", { textContent: seconds ? `At ${seconds} seconds` : page ? `Page ${page}` : "Its place in the scene" });
  if (isTile) element(aside, "img", { src: pictureOf(name, "place"), alt: "The whole scene, with this tile outlined" });
  linkTo(aside, { where: `source = '${source.replaceAll("'", "''")}'` }, { textContent: `Show all of ${source}` });
}
