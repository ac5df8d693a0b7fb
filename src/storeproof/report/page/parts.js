// Builds the parts of the page that are made only when they are asked for.
"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const tests = data.rows.map(([address, title, rowTests]) =>
  rowTests.map(([name, promise, source, isNotable, results, ids]) => ({
    address, title, name, promise, source, isNotable, ids,
    results: results.flatMap((result, column) => {
      if (!result) return [];
      const [rank, seconds, note, ...cases] = result;
      return { rank, seconds, note, cases, outcome: data.outcomes[rank], on: data.columns[column] };
    }),
  })),
);

// Strings become text nodes, so nothing that a user wrote is read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter((child) => child));
  return made;
}

function link(className, to, ...children) {
  return Object.assign(element("a", className, ...children), { href: `#${new URLSearchParams(to)}` });
}

// Lets a long name wrap after its separators, and not inside a word.
function breakNames(root) {
  for (const name of root.querySelectorAll(".name")) {
    const parts = name.textContent.split(/(?<=\/|::)/).flatMap((part) => (part.length > 28 ? part.split(/(?<=[_.])/) : part));
    name.replaceChildren(...parts.flatMap((part) => [part, element("wbr", "")]));
  }
}

const OUR_WORDS = new RegExp(
  `(?<![\\w-])(${Object.keys(data.words).filter((word) => !/^(passed|FAILED)$/.test(word)).join("|")})s?(?![\\w-])`,
  "gi",
);

// A database's error or a statement may use the same words in another sense.
const ALSO_IN_QUOTED_TEXT = /^needs /;

// Makes the first use of each of our words in an element a button that explains it.
function explainWords(root) {
  for (const part of root.querySelectorAll(".explained")) {
    const walker = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
    const texts = [];
    const seen = new Set();
    while (walker.nextNode()) texts.push(walker.currentNode);
    for (const text of texts.filter((one) => !one.parentElement.closest("a, code, thead"))) {
      const isQuoted = text.parentElement.closest('.said, [data-label="Reason"]');
      const firsts = [...text.data.matchAll(OUR_WORDS)]
        .filter(([, word]) => !isQuoted || ALSO_IN_QUOTED_TEXT.test(word))
        .filter(([, word]) => !seen.has(word.toLowerCase()) && seen.add(word.toLowerCase()));
      for (const found of firsts.reverse()) {
        const word = text.splitText(found.index);
        word.splitText(found[0].length);
        const button = element("button", "word", found[0]);
        button.dataset.meaning = button.title = data.words[found[1].toLowerCase()];
        button.ariaExpanded = "false";
        word.replaceWith(button);
      }
    }
  }
}

function toggleMeaning(button) {
  const isOpen = button.ariaExpanded === "true";
  button.ariaExpanded = String(!isOpen);
  if (isOpen) button.nextElementSibling.remove();
  else button.after(element("span", "meaning", ` (${button.dataset.meaning})`));
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is served without TLS has no clipboard object.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

const labelled = (label, ...children) => element("p", "", element("span", "quiet", `${label}: `), ...children);
const toneOf = ({ outcome }) => (outcome === "passed" ? "good" : outcome === "FAILED" ? "bad" : "gap");

function command(text) {
  const line = labelled("To replay it", element("code", "", text), " ", element("button", "plain copy", "Copy"));
  line.className = "command";
  return line;
}

function lanes({ title, actors, events }, [sentence, named]) {
  const rows = [];
  let catalog = 0;
  events.forEach((event, at) => {
    const next = events[at + 1];
    catalog = event.is_catalog && !named.includes(at) ? catalog + 1 : 0;
    if (catalog && next?.is_catalog && next.actor === event.actor && !named.includes(at + 1)) return;
    const parts = catalog
      ? [element("span", "quiet", `${catalog} ${catalog > 1 ? "queries" : "query"} of the catalog`)]
      : [
          named.includes(at) && element("b", "", "▶ "),
          element("span", "said", event.text),
          event.values && labelled("parameters", element("span", "said", event.values)),
          event.result && labelled("result", element("span", "said", event.result)),
          (event.source || event.is_conflict) &&
            element("small", "", [event.source, event.is_conflict && "conflict"].filter(Boolean).join(" · ")),
        ];
    catalog = 0;
    const step = element("td", named.includes(at) ? "step named" : "step", ...parts);
    step.dataset.label = actors[event.actor];
    step.style.setProperty("--lane", event.actor);
    rows.push(element("tr", "", ...actors.map((_, lane) => (lane === event.actor ? step : element("td", "")))));
  });
  const head = element("tr", "", ...actors.map((actor) => element("th", "", actor)));
  const table = element("table", "lanes", element("thead", "", head), element("tbody", "", ...rows));
  const opening = element("p", "sentence", element("b", "", sentence));
  return element("div", "explained", opening, element("p", "quiet", title), table);
}

function caseOf(one) {
  const place = [one.source, one.function].filter(Boolean).join(" in ");
  const replay = one.timeline?.replay || one.replay;
  return element(
    "div",
    "case",
    one.name && element("p", "", element("b", "name", one.name)),
    one.timeline && lanes(one.timeline, one.account),
    element("p", "explained said", one.error || one.reason),
    one.details && element("pre", "", one.details.join("\n")),
    one.statement && element("pre", "", one.statement),
    place && labelled(one.statement ? "Sent by" : "Raised at", element("code", "name", place)),
    one.code && element("pre", "", one.code),
    one.test_source && one.test_source !== one.source && labelled("The test was at", element("code", "name", one.test_source)),
    ...(one.caught ?? []).flatMap(([source, statement, error]) => [
      labelled("Caught by the application", error, " at ", element("code", "name", source)),
      element("pre", "", statement),
    ]),
    replay && command(replay),
  );
}

// Shows a test's result on one provider, or with none named on each.
function article(test, on) {
  const shown = test.results.filter((result) => !on || result.on === on);
  const others = test.results.filter((result) => on && result.outcome !== shown[0].outcome);
  const results = shown.map((result) =>
    element(
      "div",
      "result",
      element(
        "p",
        "",
        element("span", `outcome ${toneOf(result)}`, result.outcome),
        ` on ${result.on} `,
        element("span", "quiet", [result.seconds && `${result.seconds} s`, toneOf(result) === "gap" && data.words[result.outcome]].filter(Boolean).join(" · ")),
      ),
      result.note && element("p", "explained", result.note),
      ...result.cases.map(caseOf),
    ),
  );
  const facts = [test.source, ...others.map((result) => `${result.outcome} on ${result.on}`)];
  return element(
    "article",
    "",
    element("h3", "", link("name", { row: test.address, test: test.name }, test.name)),
    test.promise && element("p", "", test.promise),
    element("small", "", facts.filter(Boolean).join(" · ")),
    ...results,
  );
}

function tableOfTests(found) {
  const head = element("tr", "", ...["Test", ...data.columns].map((name) => element("th", "", name)));
  const rows = found.map((test) => {
    const to = { row: test.address, test: test.name };
    const cells = data.columns.map((on) => {
      const result = test.results.find((one) => one.on === on);
      const said = result ? link(`cell ${toneOf(result)}`, to, result.outcome) : element("span", "quiet", "no test here");
      said.tabIndex = -1; // The name leads to the same place.
      const cell = element("td", "", said);
      cell.dataset.label = on;
      return cell;
    });
    return element("tr", "", element("th", "", link("name", to, test.name), element("small", "name", test.address)), ...cells);
  });
  return element("table", "stacks", element("thead", "", head), element("tbody", "", ...rows));
}
