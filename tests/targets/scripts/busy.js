// node at work, in the way that the argument says.
const fs = require('fs');
const vm = require('vm');

const say = (line) => fs.writeSync(1, line + '\n');

function drain(queue) { let n = 0; while (queue.length) n += queue[0]; } // line: loop

function validate(text) { return /^([a-z]+)+@x$/.test(text); } // line: regex

function thumbnail() { require('child_process').execSync('sleep 3600'); } // line: exec

// Function n of each generation is on line n + 1 of a script of its own.
function churn() {
  for (let generation = 0; ; generation++) {
    const lines = [...Array(8).keys()].map((n) => `function step${n}_${generation}(x) { return ${
      n === 7 ? 'new Array(50).fill(x).length' : `step${n + 1}_${generation}([x]) + 1`}; }`);
    const first = vm.compileFunction(`${lines.join('\n')}\nreturn step0_${generation};`, [],
      { filename: `steps${generation}` })();
    for (let round = 0; round < 10 << generation % 12; round++) first(round);
    if (generation % 4 === 0) gc();
  }
}

function nest(depth) {
  return depth ? nest(depth - 1) + 1 : fs.readSync(0, Buffer.alloc(1));
}

// A module whose one function loops for ever.
const LOOPING = Buffer.from('0061736d0100000001040160000003020100070501016600000a0901070003400c000b0b', 'hex');

function wasm() { new WebAssembly.Instance(new WebAssembly.Module(LOOPING)).exports.f(); } // line: wasm

const modes = {
  wasm,
  loop: () => drain([1]),
  regex: () => validate('a'.repeat(60) + '!'),
  compiled: () => ['a', 'b', 'a'.repeat(60) + '!'].forEach(validate),
  exec: thumbnail,
  churn,
  deep: () => nest(200),
};

if (process.argv[2] === 'idle') {
  const server = require('net').createServer().listen(0, '127.0.0.1', () => {
    say(`${server.address().port}\nready`);
  });
} else {
  setTimeout(function onRequest() {
    say('ready');
    modes[process.argv[2]]();
  });
}
