"use strict";
// Draws the gallery. Names reach the page only as text nodes and attribute values.

const waiting = new Map();
const $ = (selector) => document.querySelector(selector);
const words = (name) => name.replaceAll("_", " ");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const figure = (value) => (Number.isInteger(value) ? value : value.toFixed(4));
let index, choices, labels;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

function arrived(name, content) {
  waiting.get(name)?.(content);
}

function load(name) {
  return new Promise((resolve) => {
    waiting.set(name, resolve);
    const onerror = () => $("main").replaceChildren(`data/${name}.js is missing. Keep this folder together.`);
    document.head.append(make("script", { src: `data/${name}.js`, onerror, onload: (e) => e.target.remove() }));
  });
}

function describe(row) {
  const subject = row.path ?? `all of ${row.label}`;
  if (row.choice === "never_merge") return `${row.label} and ${row.other_label} are different people`;
  return row.choice === "relabel" ? `relabel ${subject} as ${row.other_label}` : `${row.choice} ${subject}`;
}

// What can be said about a call: [key, caption, row]. A relabel without a label asks for one.
function options(call, reason) {
  const { path, label, other } = call;
  const drop = ["d", path ? "Drop" : "Drop label", { choice: "drop", path, label }];
  const apart = (one) => ["i", "Different people", { choice: "never_merge", label: one, other_label: other }];
  if (!path) return [["s", "Same person", { choice: "relabel", label, other_label: other }], apart(label), drop];
  if (reason === "overlap") return other ? [apart(call.identity), drop] : [drop];
  if (reason === "corrupt") return [drop];
  const keep = ["k", reason === "moved" ? "Keep old label" : "Keep", { choice: "keep", path, label }];
  return [keep, drop, ["r", "Relabel", { choice: "relabel", path, label }]];
}

function isChosen(row) {
  const current = choices.get(subjectOf(row));
  return current?.choice === row.choice && (!row.other_label || gist(current) === gist(row));
}

// A card's options exclude each other, though they may be about different subjects.
function choose(rows, row) {
  const changes = rows.filter(isChosen).map((other) => [subjectOf(other), null]);
  const when = `${new Date().toISOString().slice(0, 19)}Z`;
  if (row) changes.push([subjectOf(row), { ...row, by: $("#by").value.trim(), when }]);
  choices.set(changes);
  showChoices();
}

async function askForLabel(card, suggested, done) {
  labels ??= await load("labels");
  const input = make("input", { value: suggested, required: true, ariaLabel: "New label", placeholder: "New label" });
  input.setAttribute("list", "labels");
  input.oninput = () => {
    const typed = input.value.toLowerCase();
    const similar = labels.filter((label) => label.toLowerCase().includes(typed)).slice(0, 20);
    $("#labels").replaceChildren(...similar.map((value) => make("option", { value })));
    input.setCustomValidity(labels.includes(input.value) ? "" : "No face has this label.");
  };
  const close = () => (form.remove(), card.focus());
  const onsubmit = (event) => (event.preventDefault(), done(input.value), close());
  const form = make("form", { className: "controls", onsubmit }, input, make("button", {}, "Set"));
  form.addEventListener("keydown", (event) => event.key === "Escape" && close());
  card.querySelector("form")?.remove();
  card.append(form);
  input.oninput();
  input.focus();
  input.select();
}

function drawCard(call, reason, crops) {
  const group = (rows, caption) => {
    const images = rows.filter((row) => row in crops).map((row) =>
      make("img", { alt: caption, src: `data:image/jpeg;base64,${crops[row]}` }));
    return images.length ? make("figure", {}, make("div", {}, images), make("figcaption", {}, caption)) : null;
  };
  const title = call.path;
  const evidence = [
    words(reason),
    call.score !== null && `score ${figure(call.score)}`,
    call.threshold !== null && `threshold ${figure(call.threshold)}`,
    `round ${call.round}`,
  ];
  const row = (text) => (/^\d+$/.test(text) && !(call.faces[0] in crops) ? `row ${text}` : text);
  const other = reason === "duplicate" ? row(call.other) : call.other;
  const card = make("article", { tabIndex: 0 },
    make("h3", {}, title ? row(title) : `${call.label} (${counted(call.size, "face")})`),
    make("div", { className: "sides" },
      group(call.faces, title ? "this photo" : call.label),
      group(call.other_faces, call.other),
      group(call.own_faces, call.label)),
    make("p", { className: "note" }, title && `Labelled ${call.label}. `, other && `Compared with ${other}.`,
      make("br"), evidence.filter(Boolean).join(", ")));

  const offered = options(call, reason);
  const rows = offered.map(([, , row]) => row);
  const buttons = offered.map(([key, caption, row]) => {
    const onclick = () => {
      if (isChosen(row)) choose(rows, null);
      else if (row.choice !== "relabel" || row.other_label) choose(rows, row);
      else {
        const suggested = call.identity === call.label ? "" : call.identity;
        askForLabel(card, suggested, (other_label) => choose(rows, { ...row, other_label }));
      }
    };
    const at = caption.toLowerCase().indexOf(key);
    const text = [caption.slice(0, at), make("u", {}, caption[at]), caption.slice(at + 1)];
    return make("button", { onclick, value: key, ariaKeyShortcuts: key }, text);
  });
  const said = make("p", { className: "said" });
  card.append(make("div", { className: "controls" }, buttons), said);
  card.showChoice = () => {
    buttons.forEach((button, at) => (button.ariaPressed = isChosen(rows[at])));
    const chosen = rows.find(isChosen);
    card.classList.toggle("chosen", Boolean(chosen));
    said.textContent = chosen ? signed(choices.get(subjectOf(chosen))) : "";
  };
  return card;
}

function signed(row) {
  const signature = [row.by, row.when].filter(Boolean).join(", ");
  return describe(row) + (signature && ` (${signature})`);
}

function drawChoice([subject, row]) {
  const state = choices.unused.includes(row) ? "Names nothing in this data, and is kept in the file."
    : subject in choices.stored.edits ? "Not yet applied." : "In force.";
  const onclick = () => (choices.set([[subject, null]]), draw());
  return make("article", { tabIndex: 0 }, make("h3", {}, signed(row)), make("p", { className: "note" }, state),
    make("button", { onclick, value: "t" }, make("u", {}, "T"), "ake back"));
}

function showChoices() {
  document.querySelectorAll("article").forEach((card) => card.showChoice?.());
  const [total, edits] = [choices.all().length, Object.keys(choices.stored.edits).length];
  const next = !edits ? "" : choices.stored.saved ? `Saved. ${index.nextStep}` : `${counted(edits, "change")} to save.`;
  const warning = choices.lasting ? "" : "This browser stores nothing: save before you leave.";
  $("#status").textContent = `${counted(total, "choice")}. ${next} ${warning}`;
}

async function draw() {
  const address = location.hash;
  const [name, number] = address.slice(1).split("/");
  const mine = { name: "choices", meaning: "all that the saved file will hold", shown: choices.all().length };
  const sections = [...index.sections, mine];
  const section = sections.find((one) => one.name === name) ?? sections[0];
  const pages = Math.max(1, Math.ceil(section.shown / index.perPage));
  const page = Math.min(Math.max(parseInt(number) || 1, 1), pages);
  let cards;
  if (section === mine) {
    cards = choices.all().slice((page - 1) * index.perPage, page * index.perPage).map(drawChoice);
  } else {
    const { calls, crops } = await load(`${section.name}-${page}`);
    if (location.hash !== address) return;
    cards = calls.map((call) => drawCard(call, section.name, crops));
  }
  $("#sections").replaceChildren(...sections.map((one) =>
    make("a", { href: `#${one.name}`, ariaCurrent: one === section ? "page" : null },
      one === mine ? "all choices" : `${words(one.name)} ${one.total.toLocaleString("en")}`)));
  const link = (to, rel, caption) =>
    to >= 1 && to <= pages && to !== page && make("a", { href: `#${section.name}/${to}`, rel }, caption);
  const pager = () => pages > 1 && make("nav", { ariaLabel: "Pages" }, `Page ${page} of ${pages}`,
    link(1, "", "First"), link(page - 1, "prev", "Previous"), link(page + 1, "next", "Next"), link(pages, "", "Last"));
  const cut = section.total > section.shown &&
    ` These are the closest ${section.shown.toLocaleString("en")}; decisions.csv has the rest.`;
  $("main").replaceChildren(make("div", {},
    make("h2", {}, `${words(section.name)}: ${section.meaning}`),
    section !== mine && make("p", { className: "note" }, "Closest calls first.", cut),
    pager(), make("div", { className: "cards" }, cards), pager()));
  showChoices();
}

function save() {
  choices.update((stored) => (stored.saved = true));
  const href = URL.createObjectURL(new Blob([choices.toCsv()], { type: "text/csv" }));
  make("a", { href, download: "choices.csv" }).click();
  showChoices();
  $("#status").textContent = `Saved ${counted(choices.all().length, "choice")}. ${index.nextStep}`;
}

function onKey(event) {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  const card = event.target.closest("article");
  const step = { ArrowRight: "nextElementSibling", ArrowLeft: "previousElementSibling" }[event.key];
  const turn = { n: "next", p: "prev" }[event.key];
  const button = [...(card?.querySelectorAll("button") ?? [])].find((one) => one.value === event.key);
  if (step) (card ? card[step] : $("article"))?.focus();
  else if (turn) $(`a[rel=${turn}]`)?.click();
  else if (button) button.click();
  else return;
  event.preventDefault();
}

load("index").then((content) => {
  index = content;
  choices = new Choices(index);
  $("#by").value = choices.stored.by;
  $("#by").oninput = () => choices.update((stored) => (stored.by = $("#by").value));
  $("#save").onclick = save;
  addEventListener("keydown", onKey);
  addEventListener("hashchange", () => draw().then(() => scrollTo(0, 0)));
  addEventListener("storage", () => (choices.refresh(), showChoices()));
  addEventListener("beforeunload", (event) => choices.lasting || choices.stored.saved || event.preventDefault());
  draw();
});
