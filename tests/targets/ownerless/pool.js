// libuv's pool, blocked on a FIFO that nobody opens or getting through its work; or a full heap.
const fs = require('fs');
const [scenario, fifo] = process.argv.slice(2);
const kept = [];

if (scenario === 'blocked') {
  for (let i = 0; i < 4; i++) fs.open(fifo, 'r', () => {});
  for (let i = 0; i < 7; i++) fs.stat('/', () => {});
} else if (scenario === 'working') {
  const again = () => fs.stat('/', again);
  for (let i = 0; i < 100; i++) again();
} else {
  for (let i = 0; i < 1000000; i++) kept.push({ i });
  setImmediate(() => { for (;;) global.gc(); });
}
console.log('ready');
