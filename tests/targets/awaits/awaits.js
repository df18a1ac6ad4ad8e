// Suspended async functions. A comment "at NAME" marks the line where one waits.
const { setTimeout: sleep } = require('timers/promises');
const [mode, count] = [process.argv[2], Number(process.argv[3])];
const waiters = [];
const never = () => new Promise((resolve) => waiters.push(resolve));

async function inner() {
  await null;
  await never(); // at inner
}
async function outer() {
  await inner(); // at outer
  return 1;
}
async function napper() {
  await sleep(3600e3); // at napper
}
async function gatherer() {
  await Promise.all([napper(), napper()]); // at gatherer
}
async function* producer() {
  yield 1;
  await never(); // at producer
}
async function consumer() {
  for await (const item of producer()) waiters.push(item); // at consumer
}
async function* resting() {
  yield 1;
}
async function forgotten() {
  await new Promise(() => {});
}
async function finished() {
  await null;
}
async function step(litter) {
  await new Promise(setImmediate); // at step
  return litter.length;
}
async function churn() {
  for (;;) await step(new Array(500).fill(0)); // at churn
}

for (let i = 0; i < (mode ? count : 3); i++) outer();
if (mode === 'heap') globalThis.heap = Array.from({ length: 1e7 }, (_, i) => ({ i, list: [i] }));
if (mode === 'churn') globalThis.waiters = waiters;
if (mode === 'churn') for (let i = 0; i < 8; i++) churn();
if (!mode) {
  gatherer();
  consumer();
  waiters.push(resting());
  waiters.at(-1).next();
  forgotten();
  for (let i = 0; i < 100; i++) finished();
  clearTimeout(setTimeout(function cleared() {}, 7200e3));
  setTimeout(function unreferenced() {}, 7200e3).unref();
  setTimeout(function giveUp() {}, 7200e3); // at giveUp
  require('net').createServer().listen(0, '127.0.0.1');
}
process.stdin.resume();
setImmediate(() => setImmediate(() => console.log('ready')));
