// Draws what the page leaves as data. Text from a run goes into text nodes, and nowhere else.
"use strict";

const byId = (id) => document.getElementById(id);
const read = (script) => JSON.parse(script.textContent);
const meta = read(byId("meta"));
const rows = [...document.querySelectorAll(".tasks tbody tr")];
const MARKS = { clean: "✓", flagged: "!", unresolved: "✕" };
const viewer = byId("viewer");
let sides = meta.sides.map((run) => ({ run, sample: 0 }));
let current = -1;
let task = null;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

// The tables by group

function shareOf(text) {
  const [, count, percent, total] = text.replaceAll(",", "").match(/^([\d.]+)(?:(%)| of (\d+))/) ?? [];
  return percent ? count / 100 : total ? count / total : 0;
}

function showMetric() {
  const option = byId("metric").selectedOptions[0];
  for (const table of document.querySelectorAll(".breakdown")) {
    const cells = read(table.nextElementSibling)[option.dataset.title][option.textContent];
    [...table.tBodies[0].rows].forEach((row, group) => {
      row.querySelectorAll("td").forEach((cell, run) => {
        cell.textContent = cells[group][run];
        cell.style.setProperty("--share", shareOf(cells[group][run]));
      });
    });
  }
}

// The list of tasks

function filterTasks() {
  const tag = byId("filter").value;
  const words = byId("search").value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = row.dataset.text.toLowerCase();
    const tagged = !tag || row.dataset.tags.split(" ").includes(tag);
    row.hidden = !(tagged && words.every((word) => text.includes(word)));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  const part = shown < rows.length ? `${shown.toLocaleString("en")} of ` : "";
  byId("shown").textContent = `${part}${rows.length.toLocaleString("en")} tasks`;
  const pair = byId("filter").selectedOptions[0].dataset.sides;
  if (pair) sides = pair.split(" ").map((run) => ({ run: Number(run), sample: 0 }));
}

// One task's episodes, side by side

function chooser(label, names, side, key) {
  const select = make("select", "", names.map((name) => make("option", "", name)));
  select.ariaLabel = label;
  select.selectedIndex = side[key];
  select.onchange = () => {
    side[key] = select.selectedIndex;
    draw();
  };
  return select;
}

function heading(side, samples) {
  const episode = samples[side.sample];
  const numbers = samples.map((each, at) => `${at + 1} of ${samples.length} ${MARKS[each.outcome]}`);
  const name = meta.runs.length > 1 ? chooser("Run", meta.runs, side, "run") : meta.runs[0];
  return make(
    "div",
    "side",
    make("span", `run c${side.run % 8}`, name),
    samples.length > 1 && chooser("Sample", numbers, side, "sample"),
    episode && make("span", `mark ${episode.outcome}`, meta.outcomes[episode.outcome]),
    make("span", "hint", episode ? episode.ending : "This run does not have the task."),
  );
}

function notes(episode) {
  const note = ({ tone, label, text }) => make("p", `note ${tone}`, make("b", "", label), text);
  return make("div", "notes", episode.notes.map(note));
}

function patch(episode) {
  if (!episode.patch) {
    const why = episode.patch === null ? "This run was stripped of its text." : "No change.";
    return make("p", "hint", why);
  }
  const kind = (line) =>
    /^(diff |--- |\+\+\+ |@@)/.test(line) ? "place" : { "+": "added", "-": "removed" }[line[0]];
  const lines = episode.patch.replace(/\n$/, "").split("\n");
  return make("pre", "diff", lines.map((line) => make("span", kind(line) ?? "", `${line}\n`)));
}

function turn(step) {
  const argument = ([name, value]) => [make("dt", "", name), make("dd", "", value)];
  return make(
    "div",
    step.remark ? "turn invalid" : "turn",
    make(
      "header",
      "",
      make("span", "number", String(step.number)),
      make("code", "", step.tool),
      make("b", "", step.remark),
      make("span", "hint", step.tokens && `${step.tokens} tokens`),
    ),
    step.thought && make("p", "thought", step.thought),
    step.arguments.length && make("dl", "", step.arguments.flatMap(argument)),
    step.reply && make("pre", "reply", step.reply),
  );
}

// A large report holds each task deflated, as a string.
async function load(index) {
  const stored = read(byId(`task-${index}`));
  if (typeof stored !== "string") return stored;
  const bytes = Uint8Array.from(atob(stored), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

function draw() {
  for (const side of sides) if (!task.runs[side.run][side.sample]) side.sample = 0;
  const episodes = sides.map((side) => task.runs[side.run][side.sample]);
  const across = (cell) => make("div", "across", episodes.map((e) => make("div", "", e && cell(e))));
  const turns = Math.max(...episodes.map((episode) => episode?.steps.length ?? 0));
  const body = make(
    "div",
    "",
    task.issue && [make("h3", "", "Issue"), make("pre", "issue", task.issue)],
    make("div", "across pinned", sides.map((side) => heading(side, task.runs[side.run]))),
    [make("h3", "", "Test results and findings"), across(notes)],
    [make("h3", "", "Patch"), across(patch)],
    turns && make("h3", "", "Turns"),
    Array.from({ length: turns }, (_, at) => across((e) => e.steps[at] && turn(e.steps[at]))),
  );
  byId("title").textContent = task.id;
  byId("about").textContent = [task.project, task.bug_class, task.symptom].join(" · ");
  byId("previous").disabled = !neighbour(-1);
  byId("next").disabled = !neighbour(1);
  byId("episodes").replaceChildren(body);
}

function neighbour(direction) {
  let at = current + direction;
  while (rows[at]?.hidden) at += direction;
  return rows[at];
}

function move(direction) {
  const row = neighbour(direction);
  if (row) location.replace(row.querySelector("a").hash);
}

// The address names the open task, so a link to it can be shared.
async function follow() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const idOf = (row) => new URLSearchParams(row.querySelector("a").hash.slice(1)).get("task");
  current = wanted.has("task") ? rows.findIndex((row) => idOf(row) === wanted.get("task")) : -1;
  if (current < 0) return viewer.close();
  const index = current;
  const loaded = await load(index);
  if (index !== current) return; // The reader has moved on.
  task = loaded;
  const run = Number(wanted.get("run") ?? NaN);
  if (run in meta.runs) {
    const side = sides.find((each) => each.run === run) ?? sides.at(-1);
    Object.assign(side, { run, sample: Number(wanted.get("sample")) });
  }
  draw();
  if (!viewer.open) viewer.showModal();
  byId("episodes").scrollTop = 0;
}

byId("metric").onchange = showMetric;
byId("filter").onchange = byId("search").oninput = filterTasks;
byId("previous").onclick = () => move(-1);
byId("next").onclick = () => move(1);
byId("close").onclick = () => viewer.close();
viewer.onclose = () => {
  if (!viewer.open && location.hash.startsWith("#task=")) {
    history.replaceState(null, "", location.href.split("#")[0]);
  }
};
document.onkeydown = ({ key, target, altKey, metaKey }) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (direction && viewer.open && !altKey && !metaKey && target.tagName !== "SELECT") move(direction);
};
document.querySelector(".tasks tbody").onclick = ({ target }) => {
  if (!target.closest("a")) target.closest("tr").querySelector("a").click();
};
for (const link of document.querySelectorAll("[data-filter]")) {
  link.onclick = () => {
    byId("search").value = "";
    byId("filter").value = link.dataset.filter;
    filterTasks();
  };
}
window.onhashchange = follow;
showMetric();
follow();
