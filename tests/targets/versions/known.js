const fs = require("fs");

function inner(blocks) {
  if (blocks) fs.writeSync(1, "ready\n");
  return blocks ? fs.readSync(0, Buffer.alloc(1)) : 0; // line: inner
}

function outer(blocks) {
  return inner(blocks) + 1; // line: outer
}

// Often enough to be compiled.
for (let round = 0; round <= 300000; round++) outer(round === 300000);
