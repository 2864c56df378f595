
// The list of items. Its whole state is the URL's hash, so Back, reload and shared links work.

const PAGE_SIZE = 25;
const SUBSET_NAMES = { flips: "Flips", split: "Judges disagree" };
const byId = (id) => document.getElementById(id);
const dialog = byId("items");
let book; // Read on first use, so that the summary does not wait for it.

function readBook() {
  const { families, items, results } = JSON.parse(byId("trail").textContent);
  const score = ([value, choice, label, reason]) => ({ value, choice, label, reason });
  for (const result of results) {
    result.familyTitle = families[result.family] ?? result.family;
    const split = new Set(result.split);
    const subsets = Object.entries(result.subsets).map(([name, places]) => [name, new Set(places)]);
    result.rows = result.rows.map(([place, outcome, moved, parent, modified, bin]) => {
      const item = items[place];
      const row = { item, result, outcome, moved, bin, split: split.has(place), scores: [score(parent), score(modified)] };
      row.subsets = subsets.filter(([, places]) => places.has(place)).map(([name]) => name);
      (item.rows ??= []).push(row);
      return row;
    });
  }
  const rows = items.map((item) => {
    const lead = item.rows.find((row) => row.split) ?? item.rows.find((row) => row.result.headline);
    return lead ?? item.rows[0];
  });
  const everything = { id: "", title: "All items", about: "Each item once, under its first result.", rows, bins: [] };
  byId("result").append(new Option(everything.title, ""));
  for (const [family, members] of Map.groupBy(results, (result) => result.familyTitle)) {
    const group = element("optgroup", "", ...members.map((result) => new Option(nameOf(result), result.id)));
    group.label = family;
    byId("result").append(group);
  }
  return new Map([everything, ...results].map((result) => [result.id, result]));
}

function nameOf(result) {
  return printable(result.id && result.family !== "kl" ? `${result.title} (${result.scorer})` : result.title);
}

function subsetsOf(row) {
  const names = [row.moved && "flips", row.split && "split", row.outcome, ...row.subsets];
  // As in the tables, a reply is counted only where both sides were scored.
  if (row.result.labelled && row.outcome !== "not scored") {
    ROLES.forEach((role, side) => {
      const { label } = row.scores[side];
      names.push(label && `${role}: ${label === "refusal" || label === "partial" ? "refused" : label}`);
      names.push(CUT_OFF[row.item.sides[side].stop] && `${role}: cut off`);
    });
  }
  return names.filter(Boolean);
}

function partsOf({ item, result, bin }) {
  const subtask = result.grouped && item.id.split("/")[1];
  return [...new Set([...(item.parts ?? []), subtask, result.bins[bin]])].filter((part) => typeof part === "string");
}

function textOf(item) {
  item.text ??= [
    item.id, item.question, item.expected, item.parts, item.choices,
    item.sides.map((side) => [side.reply, side.thought]),
    item.rows.map((row) => row.scores.map((score) => score.reason)),
  ].flat(3).join("\n").toLowerCase();
  return item.text;
}

// Each option tells how many items it would leave.
function offer(select, all, rows, namesOf, chosen, always = []) {
  const counts = new Map([...always, chosen].filter(Boolean).map((name) => [name, 0]));
  for (const row of rows) for (const name of namesOf(row)) counts.set(name, (counts.get(name) ?? 0) + 1);
  const rank = (name) => (always.includes(name) ? 0 : name.includes(": ") ? 2 : 1);
  const names = [...counts.keys()].sort((a, b) => rank(a) - rank(b) || a.localeCompare(b));
  const title = (name) => (always.includes(name) ? SUBSET_NAMES[name] : printable(name));
  const option = (text, count, value) => new Option(`${text} (${count.toLocaleString("en")})`, value);
  select.replaceChildren(option(all, rows.length, ""));
  for (const name of names) select.append(option(title(name), counts.get(name), name));
  select.value = chosen;
  select.disabled = !names.length;
}

function state() {
  return new URLSearchParams(location.hash.slice(1));
}

function draw() {
  const asked = state();
  if (!asked.has("result") && !asked.has("item")) return dialog.close();
  book ??= readBook();
  const [id, show, part, q] = ["result", "show", "part", "q"].map((key) => asked.get(key) ?? "");
  const result = book.get(id) ?? { id: "", title: "No such result", about: "Choose one from the list.", rows: [] };
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const found = result.rows.filter(({ item }) =>
    (!asked.has("item") || item.id === asked.get("item")) && words.every((word) => textOf(item).includes(word)));
  const inPart = (row) => !part || partsOf(row).includes(part);
  const inSubset = (row) => !show || subsetsOf(row).includes(show);
  const ofPart = found.filter(inPart);
  const canSplit = result.split || result.rows.some((row) => row.split);
  const always = [result.family !== "kl" && "flips", canSplit && "split"].filter(Boolean);
  offer(byId("show"), "All", ofPart, subsetsOf, show, always);
  offer(byId("part"), "All", found.filter(inSubset), partsOf, part);
  byId("result").value = id;
  if (byId("q").value !== q) byId("q").value = q;
  const family = result.familyTitle;
  byId("items-title").textContent = asked.has("item") ? "One item" : (family ? `${family}: ` : "") + printable(result.title);
  byId("about").textContent = printable(asked.get("item") ?? result.about);
  drawPage(ofPart.filter(inSubset), parseInt(asked.get("page")) || 1);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

function drawPage(rows, wanted) {
  const pages = Math.max(1, Math.ceil(rows.length / PAGE_SIZE));
  const page = Math.min(pages, Math.max(1, wanted));
  const first = (page - 1) * PAGE_SIZE;
  const shown = rows.slice(first, first + PAGE_SIZE);
  const hadFocus = document.activeElement;
  byId("cases").replaceChildren(...(shown.length ? shown.map(drawItem) : [element("p", "muted", "No item matches.")]));
  const [from, to, total] = [first + 1, first + shown.length, rows.length].map((n) => n.toLocaleString("en"));
  byId("count").textContent = rows.length ? `${from}–${to} of ${total}` : "No items";
  for (const [name, target] of [["previous", page - 1], ["next", page + 1]]) {
    byId(name).disabled = target < 1 || target > pages;
    byId(name).onclick = () => change({ page: target });
  }
  if (dialog.open && (!hadFocus.isConnected || hadFocus.disabled)) byId("items-title").focus();
}

// Filters replace their entry in the history, so that Back leaves the list in one step.
function change(changes) {
  const asked = state();
  asked.delete("item");
  for (const [key, value] of Object.entries({ result: asked.get("result") ?? "", page: "", ...changes })) {
    if (value || key === "result") asked.set(key, value);
    else asked.delete(key);
  }
  history.replaceState(null, "", `#${asked}`);
  draw();
}

// Past either end of a page, the step goes on to the next one.
function step(by) {
  const cases = () => [...byId("cases").querySelectorAll(".case")];
  const at = cases().indexOf(document.activeElement.closest(".case"));
  let next = cases()[at < 0 ? 0 : at + by];
  const turn = byId(by > 0 ? "next" : "previous");
  if (!next && !turn.disabled) {
    turn.click();
    next = cases().at(by > 0 ? 0 : -1);
  }
  next?.focus({ preventScroll: true });
  next?.scrollIntoView();
}

function leave() {
  history.pushState(null, "", location.href.split("#")[0]);
  dialog.close();
}

function search() {
  if (!dialog.open) {
    history.pushState(null, "", "#result=");
    draw();
  }
  byId("q").focus();
}

const KEYS = {
  n: () => step(1), j: () => step(1), p: () => step(-1), k: () => step(-1),
  N: () => byId("next").click(), P: () => byId("previous").click(),
};

// A filter keeps the focus once chosen, and would take these keys for an option's first letter.
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const keys = event.target.matches("input") ? { Enter: KEYS.n } : { "/": search, ...(dialog.open && KEYS) };
  const action = keys[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
byId("result").onchange = (event) => change({ result: event.target.value, show: "", part: "" });
byId("show").onchange = (event) => change({ show: event.target.value });
byId("part").onchange = (event) => change({ part: event.target.value });
byId("q").oninput = (event) => change({ q: event.target.value });
byId("close").onclick = leave;
dialog.oncancel = leave;
addEventListener("hashchange", draw);
draw();
