// CASE SECONDS: the event loop waits for a child or computes for that long, again and again.
const { execSync } = require("child_process");
const seconds = Number(process.argv[3]);
function blocks() {
  execSync(`sleep ${seconds}`);
}

function spins() {
  for (const end = Date.now() + 1000 * seconds; Date.now() < end; );
}

function again() {
  ({ blocks, spins, idles() {} })[process.argv[2]]();
  setTimeout(again, 700);
}

console.log("ready");
setTimeout(again, 700);
