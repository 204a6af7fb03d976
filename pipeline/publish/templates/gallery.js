
const PAGE = 24;
const $ = (id) => document.getElementById(id);
const { cards, labels, run, other } = JSON.parse($("data").textContent);
const playbacks = new Map();
let page = 0;

// Users' text enters the page only here, as text nodes and properties, never as markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

function video(link, className) {
  const element = make("video", { className, muted: true, playsInline: true, preload: "auto" });
  element.dataset.link = link;
  return element;
}

function picture(card, file, caption, mask) {
  const frame = make("div", { className: "frame" });
  if (card.width && card.height) frame.style.aspectRatio = Math.max(card.width / card.height, 0.6);
  const note = (text) => frame.replaceChildren(make("p", {}, text));
  if (file?.link) {
    const shown = video(file.link, "clip");
    shown.onerror = () => note(`Can't play ${decodeURIComponent(file.link)}`);
    frame.append(shown);
    if (mask?.link) frame.append(video(mask.link, "mask"));
  } else {
    note(file ? `Stored elsewhere: ${file.elsewhere}` : "No such edit");
  }
  return make("figure", {}, frame, make("figcaption", {}, caption));
}

function prompt(pieces, tag) {
  return make("p", { className: `prompt ${tag}` }, pieces.map((text, i) => (i % 2 ? make(tag, {}, text) : text)));
}

function scores(card) {
  const heads = [[card.other ? run : "edit", card.scores, ""], ["source", card.scores, "source_"]];
  if (card.other) heads.splice(1, 0, [other, card.other.scores, ""]);
  const row = ([name, [label, decimals]]) =>
    make("tr", {}, make("th", {}, label), heads.map(([, values, prefix]) =>
      make("td", { className: prefix ? "number muted" : "number" }, values[prefix + name]?.toFixed(decimals))));
  const rows = [["merit", ["Merit", 3]], ...labels].filter(([name]) => name in card.scores).map(row);
  const head = heads.map(([kind]) => make("td", { className: "number" }, kind));
  return make("table", {}, make("tr", { className: "muted" }, make("td", {}), head), rows);
}

function article(card) {
  const slider = make("input", { type: "range", min: 0, max: 0.999, step: "any", value: 0, ariaLabel: "Position" });
  const button = make("button", {});
  const pictures = make("div", { className: "pictures" },
    picture(card, card.source, "source"),
    picture(card, card.edited, other === null ? "edit" : run, card.mask),
    other !== null && picture(card, card.other?.edited, other, card.other?.mask));
  const brief = labels.slice(0, 4).filter(([name]) => name in card.scores).map(([name, [label, decimals]]) =>
    make("span", {}, make("b", {}, card.scores[name].toFixed(decimals)), label));
  const facts = [card.video, card.frames && `${card.frames} frames, ${card.width}×${card.height}`, card.settings];
  const element = make("article", { className: "panel" },
    pictures,
    make("div", { className: "transport" }, button, slider),
    make("div", { className: "words" },
      make("p", { className: "title" },
        make("span", { className: "id muted", title: card.id }, card.id),
        make("span", { className: `tag ${card.rejection ? "bad" : "good"}` }, card.rejection ?? "kept")),
      prompt(card.prompts[0], "del"),
      prompt(card.prompts[1], "ins")),
    make("details", { open: other !== null },
      make("summary", { className: "brief", title: "All scores" }, brief),
      scores(card),
      facts.filter(Boolean).map((text) => make("p", { className: "fact muted" }, text))));
  if (card.unsafe || card.other?.unsafe) {
    pictures.classList.add("veiled");
    const reveal = make("button", { className: "reveal" }, "Flagged unsafe: show");
    reveal.onclick = () => {
      pictures.classList.remove("veiled");
      reveal.remove();
    };
    pictures.append(reveal);
  }
  playbacks.set(element, new Playback(element, slider, button));
  return element;
}

function sortValue(card, by) {
  if (by === "row") return -card.row;
  if (by === "lead") return card.other && card.scores.merit - card.other.scores.merit;
  return by === "warp_error" ? card.scores[by] && -card.scores[by] : card.scores[by];
}

function chosen() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  const [verdict, group, by] = ["verdict", "group", "sort"].map((id) => $(id).value);
  const text = (card) => [card.id, card.video, ...card.prompts.map((pieces) => pieces.join(""))].join(" ").toLowerCase();
  const direction = $("reverse").checked ? -1 : 1;
  // Rows without the value come last, whichever way the rest run.
  const place = (card) => (sortValue(card, by) === undefined ? Number.MAX_VALUE : -direction * sortValue(card, by));
  return cards
    .filter((card) => ["", card.rejection ?? "kept", card.rejection && "rejected"].includes(verdict))
    .filter((card) => !group || card.group === group)
    .filter((card) => words.every((word) => text(card).includes(word)))
    .sort((a, b) => place(a) - place(b));
}

const watcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => playbacks.get(entry.target)?.load(entry.isIntersecting)),
  { rootMargin: "200px" },
);

function showMasks() {
  for (const mask of document.querySelectorAll("video.mask")) mask.hidden = !$("masks").checked;
  playbacks.forEach((playback) => playback.load());
}

function show(wanted) {
  const matching = chosen();
  const pages = Math.max(1, Math.ceil(matching.length / PAGE));
  page = wanted;
  watcher.disconnect();
  playbacks.forEach((playback) => playback.load(false));
  playbacks.clear();
  const articles = matching.slice(page * PAGE, (page + 1) * PAGE).map(article);
  const nothing = make("p", { className: "muted" }, cards.length ? "No edit matches." : "No edit has finished.");
  $("gallery").replaceChildren(...(articles.length ? articles : [nothing]));
  showMasks();
  articles.forEach((element) => watcher.observe(element));
  $("count").value = `${matching.length.toLocaleString("en")} of ${cards.length.toLocaleString("en")}`;
  $("page").textContent = `Page ${page + 1} of ${pages}`;
  $("pages").hidden = pages === 1;
  $("previous").disabled = page === 0;
  $("next").disabled = page === pages - 1;
}

function turn(by) {
  show(page + by);
  $("gallery").scrollIntoView();
}

$("controls").onsubmit = (event) => event.preventDefault();
$("controls").oninput = (event) => (event.target.id === "masks" ? showMasks() : show(0));
$("previous").onclick = () => turn(-1);
$("next").onclick = () => turn(1);
show(0);
(function tick() {
  playbacks.forEach((playback) => playback.tick());
  requestAnimationFrame(tick);
})();
