// The address holds the whole view, and `render` draws it. Its keys:
// q: the search; only: the filter; rows, causes: how many are shown; open: the open tables;
// at: the section to go to; row, on, test: what the dialog shows.
const FIRST_CAUSES = 5;
const IN_DIALOG = { row: "", on: "", test: "" };
const dialog = document.querySelector("dialog");
const gridRows = byId("grid") ? [...byId("grid").tBodies[0].rows] : [];
const searched = [...document.querySelectorAll(".searched")];
const causes = [...document.querySelectorAll(".cause")];
const folds = [...document.querySelectorAll("details")];
const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const plain = (text) => text.toLowerCase().replaceAll("\\", "/");
const drawn = {};

function go(changes, how = "pushState") {
  const next = Object.entries({ ...view(), at: "", ...changes }).filter(([, value]) => value);
  const hash = `#${new URLSearchParams(next)}`;
  history[hash === (location.hash || "#") ? "replaceState" : how](null, "", hash);
  render();
}

// Gives the texts of a test on each provider, and of a card or a table's row.
function textsOf(item) {
  if (item instanceof Element) {
    return (item.texts ??= [plain(`${item.textContent} ${data.causes[causes.indexOf(item)] ?? ""}`)]);
  }
  return (item.texts ??= item.results.map(({ on, outcome, note, cases }) => {
    const said = cases.flatMap((one) => [
      one.reason, one.error, one.statement, one.source, one.function, one.test_source, one.details,
      one.caught, one.timeline?.events.map((event) => event.source),
    ]);
    const about = [item.address, item.title, item.name, item.ids, item.promise, item.source];
    return plain([...about, outcome, `on ${on}`, note, ...said].flat(2).join(" "));
  }));
}

// Splits what was pasted into words. A path loses the leading folders that the report does not have.
function wordsOf(query) {
  const all = query ? [...tests.flat(), ...searched] : [];
  const isKnown = (word) => all.some((item) => textsOf(item).some((text) => text.includes(word)));
  const words = plain(query).split(/\s+/).map((word) => word.replace(/^[`'"(]+|[`'".,:;)]+$/g, ""));
  return words.filter((word) => word && word !== "-").map((word) => {
    let rest = word;
    while (/^[^[]*\//.test(rest) && !isKnown(rest)) rest = rest.slice(rest.indexOf("/") + 1);
    if (rest && isKnown(rest)) return rest;
    const file = rest.replace(/:\d+$/, "");
    return file && isKnown(file) ? file : word;
  });
}

function renderLists({ q = "", only, rows, causes: allCauses }) {
  const words = wordsOf(q);
  const most = Number(rows) || data.first;
  const matches = (item) => !words.length || textsOf(item).some((text) => words.every((word) => text.includes(word)));
  const passes = (test) => (test.isNotable || !only) && matches(test);
  const found = words.length ? tests.flat().filter(passes).sort(worstFirst()) : [];
  let count = 0;
  gridRows.forEach((row, at) => (row.hidden = words.length > 0 || !tests[at].some(passes) || ++count > most));
  for (const item of searched) item.hidden = !matches(item);
  for (const part of document.querySelectorAll("main section, main details")) {
    part.hidden = words.length > 0 && !part.querySelector(".searched:not([hidden])");
  }
  const rest = words.length || allCauses ? [] : causes.slice(FIRST_CAUSES);
  for (const cause of rest) cause.hidden = true;
  if (causes.length) byId("more-causes").hidden = !rest.length;
  byId("matches").hidden = !found.length;
  byId("matches").querySelector("div").replaceChildren(found.length ? tableOfTests(found.slice(0, most)) : "");
  breakNames(byId("matches"));
  byId("more").hidden = Math.max(count, found.length) <= most;
  byId(found.length ? "matches" : "matrix")?.append(byId("more"));
  const shown = Math.min(count, most);
  const others = searched.filter((item) => !item.hidden).length;
  byId("shown").textContent = words.length
    ? `Tests: ${found.length} of ${tests.flat().length}. Other entries: ${others}.`
    : shown < gridRows.length ? `${shown} of ${gridRows.length} rows` : "";
}

function worstFirst(on) {
  const rank = (test) => Math.max(...test.results.map((one) => (!on || one.on === on ? one.rank : 0)));
  return (one, other) => rank(other) - rank(one);
}

function list(rest, on) {
  const added = element("div", "", ...rest.splice(0, data.first).map((test) => article(test, on)));
  explainWords(added);
  breakNames(added);
  byId("tests").append(added);
  if (rest.length) {
    const more = element("button", "plain", `Show more of ${rest.length} tests`);
    more.addEventListener("click", () => (more.remove(), list(rest, on)));
    byId("tests").append(more);
  }
}

function renderDialog({ row, on, test: name, only }) {
  if (!row) return dialog.close();
  const at = data.rows.findIndex(([address]) => address === row);
  const here = (tests[at] ?? []).filter((test) => (name ? test.name === name : test.isNotable || !only));
  const found = here.filter((test) => !on || test.results.some((result) => result.on === on));
  byId("heading").textContent = `${data.rows[at]?.[1] ?? row}${on ? ` on ${on}` : ""}`;
  byId("tests").replaceChildren(found.length ? "" : only && !name ? "No test here differs or fails." : "This report has no such test.");
  list(found.sort(worstFirst(on)), on);
  if (!dialog.open) dialog.showModal();
  else byId("close").focus();
  dialog.scrollTop = 0;
}

// Draws only what has changed, so that the keyboard's focus stays where it is.
function whenChanged(name, keys, draw) {
  const now = view();
  const key = JSON.stringify(keys.map((one) => now[one]));
  if (drawn[name] !== key) draw(now);
  drawn[name] = key;
}

function render() {
  const { q = "", only, open = "", at } = view();
  if (byId("search").value !== q) byId("search").value = q;
  byId("notable").checked = Boolean(only);
  whenChanged("lists", ["q", "only", "rows", "causes"], renderLists);
  whenChanged("folds", ["q", "open", "at"], () => {
    for (const fold of folds) fold.open = Boolean(q.trim()) || [at, ...open.split(",")].includes(fold.id);
  });
  whenChanged("dialog", ["row", "on", "test", "only"], renderDialog);
}

function goToSection() {
  const section = byId(view().at);
  if (!section) return;
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

// A link gives only its own keys. The rest of the view stays, unless it would hide the target.
function follow(anchor) {
  const to = Object.fromEntries(new URLSearchParams(anchor.hash.slice(1)));
  go({ ...IN_DIALOG, ...((to.at || to.q) && { q: "" }), ...(to.q && { only: "" }), ...to });
  if (to.q) byId("search").focus();
  goToSection();
}

// Makes each name in a table's cell a link to that test, or else to a search for it.
function linkNames(cell) {
  const label = cell.dataset.label;
  const row = cell.parentElement.cells[0].textContent;
  const inRow = data.rows.flatMap(([address], at) => (address === row || address.endsWith(`/${row}`) ? [at] : []));
  if (label === "In") {
    return cell.replaceChildren(link("name", inRow.length === 1 ? { row: data.rows[inRow[0]][0] } : { q: row }, row));
  }
  const parts = cell.textContent.split(/(, (?![^[]*\])| and \d+ more$)/);
  cell.replaceChildren(...parts.map((name, at) => {
    if (at % 2 || !name || name === "all") return name;
    const named = inRow.flatMap((one) => tests[one].filter((test) => test.name === name));
    return link("name", named.length === 1 ? { row: named[0].address, test: name } : { q: name }, name);
  }));
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("a, button, summary, dialog > div, dialog");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (target.matches("a")) {
    event.preventDefault();
    follow(target);
  } else if (target.matches("summary") && !view().q) {
    event.preventDefault();
    const open = folds.filter((fold) => fold.open !== (fold === target.parentElement));
    go({ open: open.map((fold) => fold.id).join(",") }, "replaceState");
  } else if (target.matches("dialog, #close")) go(IN_DIALOG);
  else if (target.matches("#more")) go({ rows: (Number(view().rows) || data.first) + 5 * data.first }, "replaceState");
  else if (target.matches(".copy")) copy(target);
  else if (target.matches(".word")) toggleMeaning(target);
});
// Escape closes the dialog by itself.
dialog.addEventListener("close", () => !dialog.open && view().row && go(IN_DIALOG));
// One search is one step back, however many keys it took.
byId("search").addEventListener("input", ({ target }) => go({ q: target.value }, view().q && target.value ? "replaceState" : "pushState"));
byId("notable").addEventListener("change", ({ target }) => go({ only: target.checked ? "1" : "" }));
addEventListener("hashchange", () => (render(), goToSection()));
addEventListener("pageshow", render);

document.querySelectorAll("[data-names]").forEach(linkNames);
explainWords(document);
breakNames(document);
render();
goToSection();
