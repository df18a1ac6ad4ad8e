// Blocks in a read, three JavaScript calls deep.
const fs = require("fs");

function third() {
  fs.writeSync(1, "ready\n");
  return fs.readSync(0, Buffer.alloc(1)) + 1;
}

function second() {
  return third() + 1;
}

function first() {
  return second() + 1;
}

first();
