"use strict";
const data = JSON.parse(document.querySelector("#data").textContent);
const form = document.querySelector("#filters");
const filters = [...form.elements].filter((select) => select.name !== "group");
// Loaders this close to the first are named with it: a mean over races is no verdict.
const CLOSE = 1.1;
// Beyond this many groups of loaders, the search for shared races stops.
const MOST_GROUPS = 5000;

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const figure = (value) => value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
const time = (seconds) =>
  seconds < 1 ? `${(seconds * 1e3).toFixed(seconds < 0.01 ? 2 : seconds < 0.1 ? 1 : 0)} ms` : `${figure(seconds)} s`;
const mean = (values) => Math.exp(values.reduce((sum, it) => sum + Math.log(it), 0) / values.length);
const title = (race) => `${race.task}, on ${race.data}`;

// The races that the filters leave, each with the quickest cell of each loader.
function chosenRaces() {
  const races = [];
  for (const race of data.races) {
    if (race.onRequest.some((name) => !form.elements[name].value)) continue;
    const matches = (cell) =>
      filters.every(({ name, value }) => !value || value === (cell.facts[name] ?? race.facts[name]));
    const slowestFirst = race.cells.filter(matches).sort((a, b) => b.seconds[0] - a.seconds[0]);
    const cells = new Map(slowestFirst.map((cell) => [cell.loader, cell]));
    if (cells.size) races.push({ ...race, cells, best: slowestFirst.at(-1).seconds[0] });
  }
  return races;
}

// Few loaders ran every race, so a fair ranking trades loaders against races. These are the groups
// of loaders that no other group beats in both, from the most loaders to the most races.
function groupsOf(races) {
  const fields = races.map((race) => [...race.cells.keys()].sort((a, b) => a - b));
  const found = new Map(fields.map((loaders) => [String(loaders), loaders]));
  for (const loaders of found.values()) {
    if (found.size > MOST_GROUPS) break;
    for (const race of races) {
      const common = loaders.filter((loader) => race.cells.has(loader));
      if (common.length > 1) found.set(String(common), common);
    }
  }
  const groups = [...found.values()].map((loaders) => ({
    loaders,
    races: races.filter((race) => loaders.every((loader) => race.cells.has(loader))),
  }));
  groups.sort((a, b) => b.loaders.length - a.loaders.length || b.races.length - a.races.length);
  let most = 0;
  return groups.filter((group, index) => {
    const addsRaces = group.races.length > most && (group.loaders.length > 1 || index === 0);
    if (addsRaces) most = group.races.length;
    return addsRaces;
  });
}

// Loaders weigh more than races: against a few plain rivals, any good loader looks alone.
function usualGroup(groups) {
  const weight = (group) => group.loaders.length * Math.sqrt(group.races.length);
  return groups.reduce((best, group) => (weight(group) > weight(best) ? group : best), groups[0]);
}

function standing(loader, races) {
  const own = races.filter((race) => race.cells.has(loader));
  const cells = own.map((race) => race.cells.get(loader));
  const score = mean(own.map((race, index) => cells[index].seconds[0] / race.best));
  return { ...data.loaders[loader], loader, races: own, cells, score };
}

const rank = (group) =>
  group.loaders.map((it) => standing(it, group.races)).sort((a, b) => a.score - b.score || a.name.localeCompare(b.name));

function finding(ranked, races) {
  const [first, ...rest] = ranked;
  if (!rest.length) return `Only ${first.name} matches these filters.`;
  const close = rest.filter((row) => row.score <= CLOSE * first.score);
  let words = close.length
    ? `${first.name} has the lowest mean time, with ${count(close.length, "other loader")} within 10% of it.`
    : `${first.name} is fastest.`;
  const behind = (row) => `takes ${figure(row.score / first.score)} times as long`;
  const rival = rest.find((row) => row.project !== first.project);
  if (rival) words += ` The best of another library, ${rival.name}, ${behind(rival)}.`;
  const asBaseline = (row) => races.filter((race) => race.cells.get(row.loader)?.isBaseline).length;
  const others = rest.filter((row) => row.project !== first.project);
  const baseline = others.filter(asBaseline).sort((a, b) => asBaseline(b) - asBaseline(a))[0];
  if (baseline && baseline !== rival) words += ` The baseline, ${baseline.name}, ${behind(baseline)}.`;
  return words;
}

function basis(group, groups, races) {
  const datasets = [...new Set(group.races.map((race) => race.data))];
  const tasks = [...new Set(group.races.map((race) => `“${race.task.toLowerCase()}”`))];
  const few = (names, noun) => (names.length > 2 ? count(names.length, noun) : names.join(" and "));
  let words =
    `These ${group.loaders.length} loaders share ${group.races.length} of ${count(races.length, "race")}: ` +
    `${few(tasks, "task")}, on ${few(datasets, "dataset")}.`;
  const cells = (it) => it.loaders.length * it.races.length;
  const deeper = groups.filter((it) => it.races.length > group.races.length);
  const deep = deeper.sort((a, b) => cells(b) - cells(a))[0];
  if (deep) {
    const first = rank(deep)[0].name;
    words += ` Among the ${deep.loaders.length} that share ${deep.races.length} races, ${first} comes first; “Compare” below shows those.`;
  }
  return group.loaders.length > 1 ? words : "";
}

function table(headings, rows) {
  const head = element("tr", {}, ...headings.map((it) => element("th", { scope: "col" }, ...[it].flat())));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows));
}

const raceLinks = (race) => [
  element("a", { href: race.report }, title(race)),
  ` in ${race.run}, `,
  element("a", { href: race.csv }, "CSV"),
];

function times(row) {
  const rows = row.races.map((race, index) => {
    const { seconds, isInterval, facts, library } = row.cells[index];
    const bounds = `${time(seconds[1])} to ${time(seconds[2])}${isInterval ? "" : " (range of samples)"}`;
    const texts = [time(seconds[0]), bounds, figure(seconds[0] / race.best), facts.gives ?? "", library];
    return element("tr", {}, element("td", {}, ...raceLinks(race)), ...texts.map((it) => element("td", {}, it)));
  });
  const headings = ["Race", "Median", "95% interval", "Over the best", "Gives", "Library"];
  return element("div", { class: "scroll", tabindex: 0 }, table(headings, rows));
}

// Rows whose figures read the same share a place.
function rankedRows(rows, races, isRanked) {
  const longest = Math.max(...rows.map((row) => row.score));
  return rows.map((row) => {
    const place = rows.findIndex((it) => figure(it.score) === figure(row.score)) + 1;
    const calls = [...new Set(row.cells.map((cell) => cell.call))].filter(Boolean);
    const all = standing(row.loader, races);
    const overall = `${figure(all.score)}× in ${all.races.length > 1 ? `all its ${all.races.length} races` : "its only race"}`;
    const bar = element("span", { class: "bar" });
    bar.style.width = `${(100 * row.score) / longest}%`;
    const summary = element(
      "summary",
      {},
      element("span", { class: "place" }, isRanked ? place : ""),
      element("span", { class: "name" }, row.name),
      element("span", { class: "score" }, isRanked ? `${figure(row.score)}×` : ""),
      element("span", { class: "track" }, isRanked ? bar : ""),
      element("code", {}, calls[0] ?? ""),
      element("small", {}, isRanked && all.races.length === row.races.length ? "" : overall),
    );
    const code = calls.map((call) => element("pre", {}, element("code", {}, call)));
    return element("details", { class: "loader" }, summary, ...code, times(all));
  });
}

function matrix(rows, races, shared) {
  const headings = races.map((race) => [
    element("a", { href: race.report }, race.task, element("br", {}), race.data),
    element("br", {}),
    shared.includes(race) ? "ranked, " : "",
    element("a", { href: race.csv }, "CSV"),
  ]);
  const cell = (row, race) => {
    const seconds = race.cells.get(row.loader)?.seconds[0];
    if (seconds === undefined) return element("td", {});
    const about = `${row.name}, ${title(race)}: ${time(seconds)}`;
    const node = element("td", {}, element("a", { href: race.report, title: about }, `${figure(seconds / race.best)}×`));
    node.style.setProperty("--heat", Math.min(1, Math.log2(seconds / race.best) / 4));
    return node;
  };
  const line = (row) => element("tr", {}, element("td", {}, row.name), ...races.map((race) => cell(row, race)));
  return table(["Loader", ...headings], rows.map(line));
}

// `wanted` is the number of loaders in the group to rank. Returns it if it is not the usual one.
function show(wanted) {
  const fill = (id, ...children) => {
    const node = document.getElementById(id);
    node.replaceChildren(...children);
    node.hidden = !children.length;
  };
  const races = chosenRaces();
  const groups = groupsOf(races);
  const usual = usualGroup(groups);
  const group = groups.find((it) => it.loaders.length === Number(wanted)) ?? usual;
  const label = (it) => `${count(it.loaders.length, "loader")} on ${count(it.races.length, "shared race")}`;
  form.elements.group.replaceChildren(...groups.map((it) => new Option(label(it), it.loaders.length, false, it === group)));
  if (!group) {
    ["basis", "ranking", "shared", "unranked", "matrix"].forEach((id) => fill(id));
    fill("finding", data.races.length ? "No race matches these filters." : "No published race has two loaders yet.");
    return "";
  }

  const ranked = rank(group);
  const all = new Set(races.flatMap((race) => [...race.cells.keys()]));
  const others = [...all].filter((it) => !group.loaders.includes(it)).map((it) => standing(it, races));
  others.sort((a, b) => a.name.localeCompare(b.name));
  fill("finding", finding(ranked, group.races));
  fill("basis", basis(group, groups, races));
  fill("ranking", ...rankedRows(ranked, races, true));
  const shared = group.races.map((race) => element("li", {}, ...raceLinks(race)));
  fill("shared", element("summary", {}, `The ${count(shared.length, "race")} behind this ranking`), element("ul", {}, ...shared));
  const unranked = element("summary", {}, `${count(others.length, "more loader")}, not ranked for lack of some of those races`);
  fill("unranked", ...(others.length ? [unranked, ...rankedRows(others, races, false)] : []));
  const unshared = races.filter((race) => !group.races.includes(race)).sort((a, b) => b.cells.size - a.cells.size);
  const columns = [...group.races, ...unshared];
  fill("matrix", matrix([...ranked, ...others], columns, group.races));
  return group === usual ? "" : group.loaders.length;
}

form.addEventListener("change", ({ target }) => {
  const group = show(target.name === "group" ? target.value : "");
  const pairs = [...filters.map(({ name, value }) => [name, value]), ["group", group]];
  const address = new URL(location);
  address.search = new URLSearchParams(pairs.filter(([, value]) => value));
  history.replaceState(null, "", address);
});

const asked = new URLSearchParams(location.search);
for (const select of filters) {
  const value = asked.get(select.name) ?? "";
  // A value that this site lacks must not pass for no filter at all.
  if (![...select.options].some((it) => it.value === value)) select.add(new Option(value, value));
  select.value = value;
}
show(asked.get("group"));
