// A profile: its summary, and a flame graph with the outermost calls on top.
const LEAST_FLAME_SHARE = 0.002;

function flameTree(lines) {
  const root = { name: "all samples", count: 0, children: new Map() };
  for (const line of lines) {
    const end = line.lastIndexOf(" ");
    const count = Number(line.slice(end + 1));
    let node = root;
    root.count += count;
    for (const name of line.slice(0, end).split(";")) {
      if (!node.children.has(name)) node.children.set(name, { name, count: 0, children: new Map() });
      node = node.children.get(name);
      node.count += count;
    }
  }
  return root;
}

// A click on a call widens it, and a click on the widest goes back.
function drawFlame(root, widest) {
  const graph = document.getElementById("flame");
  graph.replaceChildren();
  for (const pending = [[widest, graph, widest.count]]; pending.length; ) {
    const [node, parent, whole] = pending.shift();
    const box = element(parent, "div", "flame");
    box.style.width = `${(100 * node.count) / whole}%`;
    const label = element(box, "div", "call", node.name);
    label.title = `${node.name}: ${((100 * node.count) / root.count).toFixed(1)}%`;
    label.onclick = () => drawFlame(root, node === widest ? root : node);
    const row = element(box, "div", "callees");
    for (const child of node.children.values())
      if (child.count >= LEAST_FLAME_SHARE * widest.count) pending.push([child, row, node.count]);
  }
}

function showProfile(lines, folded) {
  const section = document.getElementById("profile");
  section.hidden = !lines.length;
  for (const [depth, share, words] of lines) {
    const line = element(section, depth ? "div" : "h2", "", share ? `${share} ${words}` : words);
    line.style.marginLeft = `${Math.max(depth - 1, 0) * 2}em`;
  }
  element(section, "div").id = "flame";
  const root = flameTree(folded);
  if (root.count) drawFlame(root, root);
}
