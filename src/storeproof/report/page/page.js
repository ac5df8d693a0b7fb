"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const dialog = document.querySelector("dialog");
const rows = byId("grid") ? [...byId("grid").tBodies[0].rows] : [];
let mostRows = data.first;

// Strings become text nodes, so nothing that a user wrote is read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter((child) => child));
  return made;
}

function matchingTests(index) {
  const query = byId("search").value.trim().toLowerCase();
  const onlyNotable = byId("notable").checked;
  const has = (text) => text.toLowerCase().includes(query);
  const wholeRow = has(rows[index].cells[0].textContent);
  return data.rows[index].filter(
    ([name, promise, , isNotable, results]) =>
      (isNotable || !onlyNotable) &&
      (wholeRow || has(name) || has(promise) || results.some((result) => result && has(result[2]))),
  );
}

function filter() {
  let matches = 0;
  rows.forEach((row, index) => {
    row.hidden = !matchingTests(index).length || ++matches > mostRows;
  });
  const shown = Math.min(matches, mostRows);
  byId("shown").textContent = shown < rows.length ? `${shown} of ${rows.length} rows` : "";
  byId("more").hidden = matches <= mostRows;
}

function lanes({ title, actors, events, replay }) {
  const head = element("tr", "", ...actors.map((actor) => element("th", "", actor)));
  const steps = events.map((event) => {
    const step = element(
      "td",
      event.is_conflict ? "conflict" : "",
      event.is_conflict && element("b", "", "[conflict] "),
      [event.text, event.values, event.result].filter(Boolean).join("\n"),
      event.source && element("small", "", event.source),
    );
    return element("tr", "", ...actors.map((_, at) => (at === event.actor ? step : element("td", ""))));
  });
  const table = element("table", "lanes", element("thead", "", head), element("tbody", "", ...steps));
  const again = replay && element("p", "", "To replay it: ", element("code", "", replay));
  return element("div", "", element("p", "", title), element("div", "scroll", table), again);
}

function article([name, promise, source, , results], column) {
  const [outcome, seconds, note, timeline] = results[column];
  const word = data.words[outcome];
  const tone = word === "passed" ? "good" : word === "FAILED" ? "bad" : "gap";
  const elsewhere = results.flatMap((result, at) =>
    result && result[0] !== outcome ? [`${data.words[result[0]]} on ${data.columns[at]}`] : [],
  );
  const facts = [source, seconds && `${seconds} s`, ...elsewhere].filter(Boolean).join(" · ");
  return element(
    "article",
    "",
    element("p", "", element("span", `outcome ${tone}`, word), " ", element("b", "", name)),
    promise && element("p", "", promise),
    note && element("p", "", element("code", "", note)),
    element("small", "", facts),
    timeline && lanes(timeline),
  );
}

function list(tests, column) {
  byId("tests").append(...tests.splice(0, data.first).map((test) => article(test, column)));
  if (tests.length) {
    const more = element("button", "plain", `Show more of ${tests.length} tests`);
    more.addEventListener("click", () => (more.remove(), list(tests, column)));
    byId("tests").append(more);
  }
}

function openCell(cell) {
  const index = rows.indexOf(cell.parentElement);
  const column = cell.cellIndex - 1;
  const tests = matchingTests(index).filter((test) => test[4][column]);
  tests.sort((one, other) => other[4][column][0] - one[4][column][0]);
  const name = rows[index].cells[0].firstChild.textContent.trim();
  byId("heading").textContent = `${name} on ${data.columns[column]}`;
  byId("tests").replaceChildren(tests.length ? "" : "No test here matches the search.");
  list(tests, column);
  dialog.showModal();
}

if (rows.length) {
  byId("search").addEventListener("input", filter);
  byId("notable").addEventListener("change", filter);
  byId("more").addEventListener("click", () => ((mostRows += 5 * data.first), filter()));
  byId("grid").addEventListener("click", ({ target }) => {
    if (target.matches("button")) openCell(target.parentElement);
  });
  filter();
}
