// The wait graph. Those who hold things up stand on the right, and each arrow points at a holder.
const BOX = { width: 310, height: 44, gapX: 56, gapY: 16, characters: 40 };
const MAX_BOXES = 150;

function svgElement(parent, tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

// Waiters that nobody waits for share a box with all others that wait for the same.
function graphBoxes(waits, causes) {
  const boxes = new Map();
  const boxFor = (key, label, activity) => {
    if (!boxes.has(key))
      boxes.set(key, { label, activity, cause: causes.has(key), count: 0, holders: [], waiters: [] });
    return boxes.get(key);
  };
  const held = new Set(waits.flatMap((wait) => wait[4].map(([key]) => key)));
  const waiting = waits.map(([certain, key, label, activity, holders]) => {
    const shared = JSON.stringify([activity, causes.has(key), holders]);
    const box = boxFor(held.has(key) ? key : shared, label, activity);
    Object.assign(box, { certain, cause: causes.has(key), wanted: holders });
    if (++box.count > 1) box.label = `${box.count.toLocaleString("en")} tasks`;
    return box;
  });
  for (const box of new Set(waiting)) {
    box.holders = box.wanted.map((holder) => boxFor(...holder));
    for (const holder of box.holders) holder.waiters.push(box);
  }
  return [...boxes.values()];
}

// Follows first holders to one that waits for nobody, or into a cycle, which is returned whole.
function endOfWaits(box) {
  const path = new Set();
  for (; !path.has(box); box = box.holders.find((holder) => !holder.placed) ?? box) path.add(box);
  const boxes = [...path];
  return boxes.slice(boxes.indexOf(box));
}

function placeBoxes(boxes) {
  const placed = [];
  let top = 0;
  for (const start of [...boxes.filter((box) => box.cause), ...boxes]) {
    while (!start.placed && placed.length < MAX_BOXES) {
      let rows = 0;
      for (let column = 0, layer = endOfWaits(start); layer.length; column++) {
        layer = layer.slice(0, MAX_BOXES - placed.length);
        layer.forEach((box, row) => Object.assign(box, { placed: true, column, row: top + row }));
        placed.push(...layer);
        rows = Math.max(rows, layer.length);
        layer = [...new Set(layer.flatMap((box) => box.waiters))].filter((box) => !box.placed);
      }
      top += rows;
    }
  }
  return placed;
}

function edgePath(from, to) {
  const [x, y, toY] = [from.x + BOX.width, from.y + BOX.height / 2, to.y + BOX.height / 2];
  if (to.x > from.x) return `M${x},${y} C${x + 30},${y} ${to.x - 30},${toY} ${to.x},${toY}`;
  // Within a column, upward arrows swing wider, so that a cycle reads as a ring.
  const swing = to.row >= from.row ? 36 : 76;
  const toX = to.x + BOX.width;
  return `M${x},${y + 9} C${x + swing},${y + 9} ${toX + swing},${toY - 9} ${toX},${toY - 9}`;
}

function drawBox(svg, box) {
  const fit = (text) => (text.length > BOX.characters ? text.slice(0, BOX.characters - 1) + "…" : text);
  const transform = `translate(${box.x},${box.y})`;
  const group = svgElement(svg, "g", { class: box.cause ? "box cause" : "box", transform });
  svgElement(group, "title", {}, `${box.label}\n${box.activity}`);
  svgElement(group, "rect", { width: BOX.width, height: BOX.height, rx: 5 });
  svgElement(group, "text", { x: 9, y: 18, class: "name" }, fit(box.label));
  svgElement(group, "text", { x: 9, y: 35 }, fit(box.activity));
}

// Returns how many boxes had no room.
function drawGraph(parent, waits, causes) {
  const boxes = graphBoxes(waits, causes);
  const placed = placeBoxes(boxes);
  const columns = 1 + Math.max(...placed.map((box) => box.column));
  const rows = 1 + Math.max(...placed.map((box) => box.row));
  const svg = svgElement(parent, "svg", {
    width: columns * (BOX.width + BOX.gapX) + 10,
    height: rows * (BOX.height + BOX.gapY),
  });
  const marker = { id: "arrow", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: "auto" };
  svgElement(svgElement(svg, "marker", marker), "path", { d: "M0,0 L6,3 L0,6 z" });
  for (const box of placed) {
    box.x = 1 + (columns - 1 - box.column) * (BOX.width + BOX.gapX);
    box.y = 1 + box.row * (BOX.height + BOX.gapY);
    drawBox(svg, box);
  }
  for (const box of placed) {
    for (const holder of box.holders.filter((each) => each.placed)) {
      const kind = `edge${box.cause ? " cause" : ""}${box.certain ? "" : " guess"}`;
      svgElement(svg, "path", { class: kind, d: edgePath(box, holder) });
    }
  }
  return boxes.length - placed.length;
}
