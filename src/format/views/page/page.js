// The report, as html.c writes it:
//   findings: [certain, kind, summary, context]
//   overview: [who, place, activity]
//   causes:   key
//   waits:    [certain, key, label, activity, [[key, label, activity]]]
//   nodes:    [parent, isRemark, function, marks, place, home, [label, activity, label, ...]]
// Only what is open gets elements, so that the size of the report hardly matters.
const ROWS_AT_FIRST = 500;
const ROWS_WHEN_EXPANDED = 10000;
const TASKS_AT_FIRST = 5;
const BRANCHES_AT_FIRST = 100;

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function element(parent, tag, className = "", text = "") {
  const made = Object.assign(document.createElement(tag), { className, textContent: text });
  return parent.appendChild(made);
}

const nodes = report.nodes.map(([parent, isRemark, name, marks, place, home, words]) => {
  const tasks = [];
  for (let at = 0; at < words.length; at += 2) tasks.push(`${words[at]}: ${words[at + 1]}`);
  return { parent, isRemark, name, marks, place, home, tasks };
});

// Keeps the tasks that have the text in a frame or in their own description.
function filterNodes(query) {
  const has = (text) => text.toLowerCase().includes(query);
  for (const node of nodes) {
    node.found = query !== "" && [node.name, node.place, node.home].some(has);
    node.whole = query === "" || node.found || (node !== nodes[0] && nodes[node.parent].whole);
    node.shownTasks = node.whole ? node.tasks : node.tasks.filter(has);
    node.count = node.shownTasks.length;
    node.children = [];
  }
  for (let index = nodes.length - 1; index >= 0; index--) {
    const node = nodes[index];
    node.children.reverse().sort((left, right) => left.count - right.count);
    if (index === 0 || node.count === 0) continue;
    nodes[node.parent].count += node.count;
    nodes[node.parent].children.push(node);
  }
}

// Shows the first few items, and a button for more.
function showSome(parent, items, limit, show, from = 0) {
  const end = Math.min(items.length, from + limit);
  for (let at = from; at < end; at++) show(parent, items[at]);
  if (end === items.length) return;
  const rest = element(parent, "div");
  element(rest, "button", "", `${(items.length - end).toLocaleString("en")} more`).onclick = () => {
    rest.replaceChildren();
    showSome(rest, items, 1000, show, end);
  };
}

function showFrame(parent, node) {
  const row = element(parent, "div", node.found ? "frame found" : "frame");
  element(element(row, "span", node.isRemark ? "remark" : "", node.name), "span", "faint", node.marks);
  element(row, "span", "place", node.place);
  element(row, "span", "faint", node.home);
}

let closedBranches = [];

// A branch is the calls that some tasks have in common, down to where they part.
function showBranch(parent, first) {
  const chain = [first];
  let last = first;
  while (last.children.length === 1 && !last.shownTasks.length) chain.push((last = last.children[0]));

  const details = element(parent, "details");
  const summary = element(details, "summary");
  element(summary, "span", "count", counted(first.count, "task"));
  const names = chain.map((node) => node.name);
  if (names.length > 5) names.splice(3, names.length - 4, "…");
  element(summary, "span", "preview", " " + names.join(" › "));

  const fill = () => {
    if (details.children.length > 1) return 0;
    const body = element(details, "div", "chain");
    for (const node of chain) showFrame(body, node);
    showSome(body, last.shownTasks, TASKS_AT_FIRST, (to, task) => element(to, "div", "task", "● " + task));
    showSome(body, last.children, BRANCHES_AT_FIRST, showBranch);
    return body.children.length;
  };
  details.ontoggle = fill;
  closedBranches.push({ details, fill });
}

function showTree(rows) {
  const query = byId("search").value.trim().toLowerCase();
  filterNodes(query);
  byId("matches").textContent = counted(nodes[0].count, "task") + (query ? " found" : "");
  byId("tree").replaceChildren();
  closedBranches = [];
  showSome(byId("tree"), nodes[0].children, BRANCHES_AT_FIRST, showBranch);
  // Breadth first: filling a branch adds its own branches to the list.
  for (let at = 0; at < closedBranches.length && rows > 0; at++) {
    rows -= closedBranches[at].fill();
    closedBranches[at].details.open = true;
  }
}

function showSummary() {
  document.title = byId("title").textContent = report.title;
  byId("tool").textContent = report.tool;
  for (const [certain, kind, summary, context] of report.findings) {
    const finding = element(byId("findings"), "div", certain ? "finding certain" : "finding");
    if (context) element(finding, "div", "faint", context);
    const words = kind.replaceAll("_", " ");
    element(finding, "b", "", certain ? words : `${words} (not certain)`);
    element(finding, "span", "", summary.startsWith(words) ? summary.slice(words.length) : ` ${summary}`);
  }
  for (const [who, place, activity] of report.overview) {
    const row = element(byId("overview-rows"), "tr", "");
    for (const [kind, words] of [["", who], ["where", place], ["", activity]]) element(row, "td", kind, words);
  }
  byId("overview").hidden = !report.overview.length;
  for (const warning of report.warnings) element(byId("warnings"), "p", "", warning);
  byId("warnings").hidden = !report.warnings.length;
  byId("graph").hidden = !report.waits.length;
  if (!report.waits.length) return;
  const leftOut = drawGraph(byId("graph"), report.waits, new Set(report.causes));
  if (leftOut) element(byId("graph"), "p", "faint", `${leftOut.toLocaleString("en")} more are not drawn.`);
}

showSummary();
showProfile(report.profile, report.flame);
// report.html#text opens with that search.
try {
  byId("search").value = decodeURIComponent(location.hash.slice(1));
} catch {
  byId("search").value = location.hash.slice(1);
}
byId("search").oninput = () => showTree(ROWS_AT_FIRST);
byId("expand").onclick = () => showTree(ROWS_WHEN_EXPANDED);
byId("collapse").onclick = () => showTree(0);
showTree(ROWS_AT_FIRST);
